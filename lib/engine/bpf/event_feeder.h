/* Feeds words from the perf events of one plan, which it keeps open on every CPU. */
#pragma once

#include "engine/bpf/words.h"
#include "engine/counters/counter_set.h"

struct shared_column {
	unsigned word;
	/* Some online CPU counts it. */
	bool plugged;
	/* How often it was found to have been stopped while it was wanted. */
	uint64_t n_interruptions;
	/* Where the kernel hides times from BPF: those of the whole machine, so far. */
	uint64_t wanted_nsec, measured_nsec;
};

/* Embed it in the owner's own data. */
struct event_feeder {
	struct counter_set counters;
	struct target_counters machine;
	struct row *scratch;
};

/* As counter_set_init(). `saved` may be NULL. Clear it even on failure. */
int event_feeder_init(struct event_feeder *feeder, struct counter_env *env, struct plan *plan,
                      const struct target_counters_ops *ops, void *userdata,
                      const struct counters_state *saved, struct fdbag *fds);
void event_feeder_clear(struct event_feeder *feeder);

/*
 * Makes the programs read into the word just those of a column's events that are open; with NULL,
 * those of the clock. Returns whether any is new.
 */
int event_feeder_plug(const struct event_feeder *feeder, struct bpf_table *table,
                      const struct column *column, unsigned word);

/* These two take one for each column of the plan, and update its times or its interruptions. */
void event_feeder_read_times(struct event_feeder *feeder, struct shared_column *columns);
void event_feeder_check_groups(struct event_feeder *feeder, struct shared_column *columns);

void event_feeder_save(const struct event_feeder *feeder, struct buffer *out);
