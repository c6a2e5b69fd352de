/*
 * Turns verdicts into changes of a set's alert table: which alerts are pending or firing. It tells
 * a listener of each change, and records it in the ring. A rule is an index into the config's.
 */
#pragma once

#include "set/alert.h"
#include "set/alert_ring.h"
#include "set/alert_table.h"

/* Where changes go, and when they happen. callback may be NULL. */
struct alert_listener {
	alert_fn callback;
	void *userdata;
	uint64_t time_usec;
};

/* Its owner makes and frees both. */
struct alert_states {
	struct alert_table table;
	struct alert_ring *ring;
};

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
