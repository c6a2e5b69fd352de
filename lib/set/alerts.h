/* The alerts of one set, judged on every tick: row by row, or once for the set. */
#pragma once

#include "set/alert.h"
#include "set/alert_ring.h"

struct alerts;

/*
 * config must outlive it. With `saved`, from alerts_save(), unchanged rules keep their state, and
 * what fired under any other rule resolves at the first judgement. -EBADMSG if it is damaged.
 */
int alerts_new(const struct set_config *config, struct snapshot *saved, struct alerts **ret);
void alerts_free(struct alerts *alerts);
void alerts_save(const struct alerts *alerts, struct buffer *out);

/*
 * The windows, and the names of the rows that have a state. Load them straight after alerts_new().
 * Without them the windows start empty, which changes no state until they are full.
 */
void alerts_save_details(const struct alerts *alerts, struct buffer *out);
int alerts_load_details(struct alerts *alerts, struct snapshot *in);

/*
 * Its history is the ring, which is saved by alert_ring_save(), and these details of what fires.
 * Load both after the other details, or if they were not saved, begin the history anew.
 */
struct alert_ring *alerts_ring(const struct alerts *alerts);
void alerts_save_firings(const struct alerts *alerts, struct buffer *out);
int alerts_load_history(struct alerts *alerts, struct snapshot *ring, struct snapshot *firings);
void alerts_begin_history(struct alerts *alerts, uint64_t last_number, struct wall_clock clock,
                          uint64_t now_usec);

/* Makes an empty batch a live one. Its `since_usec` is on that clock. */
int alerts_copy_history(const struct alerts *alerts, struct wall_clock clock, uint64_t now_usec,
                        struct alert_batch *batch);

/* What the windows of one busy row will take, beyond what its first tick allocates. */
size_t alerts_busy_row_bytes(const struct alerts *alerts);

/*
 * Calls back for each change, unless `changed` is NULL. Rows are told apart by serial, within the
 * sample's epoch.
 */
void alerts_judge(struct alerts *alerts, const struct sample *sample, alert_fn changed,
                  void *userdata);

/* For a set that is being removed. */
void alerts_resolve_all(struct alerts *alerts, alert_fn changed, void *userdata);

void alerts_for_each_firing(const struct alerts *alerts, alert_fn visit, void *userdata);
