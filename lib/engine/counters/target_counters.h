/*
 * The perf events on one target.
 *
 * It never opens "the set". It works out which parts of the plan are missing on which CPUs, and
 * opens those as one more evlist, off the loop. So one path serves the first open, an event added
 * by a reload, a CPU that returns, and fds lost in a restart; and what is open is left alone.
 */
#pragma once

#include "engine/counters/env.h"
#include "engine/counters/evlist_state.h"
#include "engine/rows/cpu_rows.h"
#include "target/watch.h"

struct target_counters;

/* Which columns they count. The numbers are in saved state. */
enum target_role {
	ROLE_ALL,
	/*
	 * An inherited uprobe makes its target's fork() fail with EFAULT. So a process is opened
	 * without its uprobes, and each of its threads with them.
	 */
	ROLE_NO_UPROBES,
	ROLE_UPROBES,
};

struct target_counters_ops {
	/* Counters are about to be closed, and what they hold must be collected now. May be NULL.
	 */
	void (*closing)(void *userdata, struct target_counters *counters);
	/* Counters have been opened or closed, or an attempt to open them has ended. */
	void (*changed)(void *userdata, struct target_counters *counters);
	/*
	 * The column may have missed counts. cpu is CPU_ANY unless it was on that CPU alone, and
	 * counters is NULL if it was on every target.
	 */
	void (*gap)(void *userdata, struct target_counters *counters, size_t column, int cpu);
	void (*fds_changed)(void *userdata);
};

/* What all the targets of one plan share. */
struct target_list {
	struct counter_env *env;
	struct plan *plan;
	const struct target_counters_ops *ops;
	void *userdata;

	struct target_counters *first;
	size_t n_fds;
	/* How many have an open under way. */
	size_t n_opening;
	/* Nothing is opened until this is set. */
	bool may_open;
	bool enable_on_exec;
};

/* As it has no padding, it can be hashed whole. */
struct target_key {
	struct target_id target;
	uint64_t role;
};

/* Embed it in the owner's own data. */
struct target_counters {
	struct target_list *list;
	struct target_key key;
	/* Both NULL for the machine, and after a restore until the target has appeared again. */
	struct watch *watch;
	struct target *target;

	struct evlist *evlists;
	size_t n_fds;
	/* For each column: why the kernel refused it on this target, or REASON_NONE. */
	uint8_t *refusals;
	struct event *busy_retry;
	uint64_t busy_retry_usec;

	/* The event that target_counters_have_run() last read, and its time enabled. */
	uint64_t seen_id, seen_nsec;

	/* The open in progress, or NULL. */
	struct open_job *job;
	/* The negative errno of the last open as a whole; -EMFILE also for the budget. */
	int error;
	/* After -EMFILE, how many fds it asked for. */
	size_t n_wanted;

	/* The owner has no room for it yet. It opens nothing. */
	bool waiting;
	/* Its target has gone. It opens nothing. */
	bool retired;
	/* Nothing is known to be missing, and no open is under way. */
	bool whole;
	/* A task that was born while they were opened may be running without them. */
	bool unsure;
	/* Its fds were handed over, and it has not started: they are not its own yet. */
	bool borrowed;

	struct target_counters *prev, *next;
};

/* It joins the list, and opens nothing before target_counters_open(). Clear it even on failure. */
int target_counters_init(struct target_counters *counters, struct target_list *list,
                         struct target_key key);
void target_counters_clear(struct target_counters *counters);

/* Opens what is missing. */
void target_counters_open(struct target_counters *counters);

/* The same, with another try at what the kernel refused. */
void target_counters_retry(struct target_counters *counters);

/* Closes the counters of a column and a CPU; -1 for either means all. */
void target_counters_close(struct target_counters *counters, int column, int cpu);

/* Starts or stops, as `enable` says, those of its groups that need it. */
int target_counters_apply(struct target_counters *counters, bool enable);

/* See accumulate_evlist(). */
void target_counters_count(struct target_counters *counters, struct row *row,
                           const struct cpu_rows *cpu_rows, bool commit);

/* Whether the oldest counter on that thread has run since the last call. */
bool target_counters_have_run(struct target_counters *counters, pid_t tid);

/* For a target that has ended: stops opening, and takes what is counting already. */
void target_counters_finish(struct target_counters *counters);

/* Why it lacks something, or REASON_NONE. */
enum reason target_counters_absence(const struct target_counters *counters);
bool target_counters_want(const struct target_counters *counters, size_t column);
bool target_counters_have(const struct target_counters *counters, size_t column);

void target_counters_save(const struct target_counters *counters, const char *row_key,
                          bool in_rotation, struct buffer *out);

/* The id of the row that a saved target added to, as rows_find() takes it. */
static inline uint64_t target_row_id(const struct target_state *saved,
                                     const struct set_config *config)
{
	return saved->kind == TARGET_THREAD && config->by != BY_THREAD ? 0 : saved->number;
}

/* In place of target_counters_init(). */
int target_counters_restore(struct target_counters *counters, struct target_list *list,
                            const struct evlist_restore *restore, const struct target_state *saved);

/* Takes over the fds that its targets were restored with. */
void target_list_start(struct target_list *list);

void target_list_lend_fds(const struct target_list *list, struct fdbag *fds);

/* Forgets, without closing them, its fds that are in the bag or, with NULL, all. */
void target_list_disown_fds(struct target_list *list, struct fdbag *fds);
