/*
 * Which of a set's alerts are pending or firing, for each row and rule. It is told the verdicts,
 * tells of the changes, records them, and carries the states over a reload or restart.
 */
#pragma once

#include "set/alert.h"
#include "set/alert_ring.h"

/* Stands for the set among the rows, whose serials begin at 1. */
#define ALERT_SET_SERIAL 0

/* Where changes go, and when they happen. callback may be NULL. */
struct alert_listener {
	alert_fn callback;
	void *userdata;
	uint64_t time_usec;
};

struct alert_states;

/* As alerts_new(). A rule is an index into the config's alerts. The ring must outlive it. */
int alert_states_new(const struct set_config *config, struct alert_ring *ring,
                     struct snapshot *saved, struct alert_states **ret);
void alert_states_free(struct alert_states *states);
void alert_states_save(const struct alert_states *states, struct buffer *out);

/* The names of the rows that have a state. Loading them takes all that is left of `in`. */
void alert_states_save_names(const struct alert_states *states, struct buffer *out);
int alert_states_load_names(struct alert_states *states, struct snapshot *in);

/* Likewise, what records need to know of each firing. */
void alert_states_save_firings(const struct alert_states *states, struct buffer *out);
int alert_states_load_firings(struct alert_states *states, struct snapshot *in);

/* Gives a record to each firing that has none yet. */
void alert_states_record_new(struct alert_states *states, uint64_t time_usec);

/* Goes on with the ring's checkpoint, if one is due. */
void alert_states_checkpoint(struct alert_states *states, uint64_t time_usec);

/* Appends an ALERT_CURRENT record for each firing, numbered on from the ring's. */
void alert_states_copy_current(const struct alert_states *states, struct wall_clock clock,
                               uint64_t time_usec, struct buffer *out);

/*
 * Before a sample's verdicts: resolves what fired on rows that it lacks, and under rules that are
 * no more. Returns whether it is of the same epoch as the last.
 */
bool alert_states_sweep(struct alert_states *states, const struct sample *sample,
                        const struct alert_listener *listener);

void alert_states_update_names(struct alert_states *states, const struct sample_row *measured);

/* The rule's condition holds in this sample, or has ceased to. */
void alert_states_hold(struct alert_states *states, const struct sample *sample,
                       const struct sample_row *measured, size_t rule, double value,
                       const struct alert_listener *listener);
void alert_states_resolve(struct alert_states *states, const struct sample_row *measured,
                          size_t rule, double value, const struct alert_listener *listener);

/* Both resolve what fired. */
void alert_states_remove(struct alert_states *states, const struct sample_row *measured,
                         const struct alert_listener *listener);
void alert_states_remove_all(struct alert_states *states, const struct alert_listener *listener);

void alert_states_tell_firing(const struct alert_states *states,
                              const struct alert_listener *listener);
