/* The measurements of a process. */
#pragma once

#include "engine/bpf/measure/measurement.h"
#include "state/set_state.h"

struct measurement_pool {
	struct counter_env *env;
	const struct bpf_table *core;
	struct measurement_listener listener;
	struct measurement *measurements;

	/* Until the first measurement_pool_prune(): what the last process left, for whoever asks.
	 */
	const struct measurement_state *saved;
	struct fdbag *fds;
};

/* Leaves the programs running, for the next process. */
void measurement_pool_clear(struct measurement_pool *pool);

/*
 * Adds a reader to the event's measurement, which is made if there is none. The reader leaves by
 * taking itself off the list. -EOPNOTSUPP, and why, if the set cannot have the event.
 */
int measurement_pool_acquire(struct measurement_pool *pool, struct set_config *config,
                             const struct event_spec *event, struct measurement_reader *reader,
                             struct measurement **ret, struct error *why);

/* Frees the measurements that have no readers. */
void measurement_pool_prune(struct measurement_pool *pool);

void measurement_pool_maintain(const struct measurement_pool *pool);

size_t measurement_pool_n_fds(const struct measurement_pool *pool);
void measurement_pool_save(const struct measurement_pool *pool, struct buffer *out);
void measurement_pool_lend_fds(const struct measurement_pool *pool, struct fdbag *fds);
