/*
 * The counters on one target.
 *
 * A source never opens "the set". It works out which parts of the plan are missing on which CPUs,
 * and opens those as one more evlist, off the loop. So one path serves the first open, an event
 * added by a reload, a CPU that returns, and fds lost in a restart; and what is open is left alone.
 */
#pragma once

#include "engine/engine.h"

/* Which columns a source counts. */
enum source_role {
	SOURCE_ALL,
	/* Uprobes cannot be inherited, so a process's are counted by a source for each thread. */
	SOURCE_NO_UPROBES,
	SOURCE_UPROBES,
};

/* As it has no padding, it can be hashed whole. */
struct source_key {
	struct target_id target;
	uint64_t role;
};

struct source {
	struct engine *engine;
	struct source_key key;
	/*
	 * Both NULL for the machine, and for a restored source until its target has appeared again.
	 */
	struct watch *watch;
	struct target *target;
	/* Where source_count() adds; NULL for the row of each CPU. The back end holds it. */
	struct row *row;

	struct evlist *evlists;
	size_t n_fds;
	/* For each column: why the kernel refused it on this target, or REASON_NONE. */
	uint8_t *refusals;

	/* The open in progress, or NULL. */
	struct attach *attach;
	/* The negative errno of the last open as a whole; -EMFILE also for the budget. */
	int error;
	/* After -EMFILE, how many fds it asked for. */
	size_t n_wanted;

	/* The back end has no room for it yet. It opens nothing. */
	bool waiting;
	/* Its target has gone. It opens nothing. */
	bool retired;
	/* The engine is not ready until this has opened. */
	bool awaited;
	/* Its fds were handed over, and the engine has not started: they are not its own yet. */
	bool borrowed;
	/* The back end counts it in n_omitted. */
	bool omitted;

	struct source *prev, *next;
	/* The back end's. */
	struct source *prev_waiting, *next_waiting;
	UT_hash_handle hh;
};

/* The source joins engine->sources. It opens nothing before source_reconcile(). */
int source_new(struct engine *engine, struct source_key key, struct source **ret);
void source_free(struct source *source);

static inline bool source_is_task(const struct source *source)
{
	return source->key.target.kind == TARGET_PROCESS ||
	       source->key.target.kind == TARGET_THREAD;
}

/* Opens what is missing. The engine calls it on all sources once it has probed the events. */
void source_reconcile(struct source *source);

/* Collects, and closes the counters of a column and a CPU; -1 for either means all. */
void source_close(struct source *source, int column, int cpu);

/* Marks its totals as estimated, if it has begun to count. */
void source_mark_gaps(struct source *source);

/* Closes all its counters and opens them from a new roster, which leaves a gap. */
void source_reopen(struct source *source);

/* Closes and frees one, with nothing collected. */
void source_remove_evlist(struct source *source, struct evlist *evlist);

/* Starts or stops, as `enable` says, those of its groups that need it. */
int source_apply(struct source *source, bool enable);

/* Whether a group is stopped only because it is not its turn. */
bool source_group_is_resting(const struct source *source, const struct evgroup *group);

/* Takes over the fds that it was restored with. */
void source_start(struct source *source);

/* The clock of one of its evlists, or NULL if it needs none. */
struct evsel *source_clock(const struct evlist *evlist);

/* Why it lacks something, or REASON_NONE. */
enum reason source_absence(const struct source *source);
bool source_wants_column(const struct source *source, const struct column *column);
bool source_has_column(const struct source *source, const struct column *column);

/* Tries again what the kernel refused, and opens what is missing. */
void source_retry(struct source *source);

/* source_missing.c: the groups that it lacks, not yet open. *ret is NULL if there are none. */
int source_list_missing(const struct source *source, struct evlist **ret);

/* source_count.c: reads the counters and adds them to the tallies. See engine_ops.collect. */
void source_count(struct source *source, bool commit);

/* For a target that has ended: counts, also on what is open but not yet handed over. */
void source_count_last(struct source *source);

/* source_state.c. The row is the back end's to save. */
void source_save(const struct source *source, struct buffer *out);

/* Columns whose fds are lost or cannot serve get engine_mark_gap(). The source takes `row`. */
int source_load(struct engine *engine, struct restore *restore, struct row *row,
                struct source **ret);
void source_lend_fds(const struct source *source, struct fdbag *fds);

/* Forgets, without closing them, its fds that are in the bag or, with NULL, all. */
void source_disown_fds(struct source *source, struct fdbag *fds);
