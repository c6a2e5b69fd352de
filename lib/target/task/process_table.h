/*
 * The processes that a watch follows, and the news that it has for its user.
 *
 * An open covers a target and all its descendants, but for those that are in the table as something
 * else. Only an outermost watch has descendants; in any other they are targets.
 */
#pragma once

#include "base/hash.h"
#include "target/task/task_monitor.h"
#include "target/watch_kind.h"

struct process {
	struct target target;
	struct process_table *table;
	enum process_role role;
	/* The target that it is counted with: itself, an ancestor, or NULL outside the set. */
	struct process *root;
	struct process *descendants;
	/* Among its root's descendants; or in the table's `targets` or `others`. */
	struct process *prev, *next;
	/* By pid. A dead target leaves the hash, and stays for as long as it has descendants. */
	UT_hash_handle hh;
	bool hashed;
	uint64_t added_usec;

	bool dead;
	/* Its leader is a zombie, so the exit of any thread may be its end. */
	bool leaderless;
	bool in_scan;
	bool fork_seen;
	/* A target descends from it, so the kernel may make it the parent of the set's orphans. */
	bool is_ancestor;
	/* It may belong to the set and not be counted. The watch is unsure while it lives.
	 */
	bool unproven;
	/* Of a descendant: its fork was heard of while its root was being opened. */
	bool born_in_open;

	/* The rest is of a target. */
	bool reported;
	/* It is in the set by its name or pid, and so not since its birth. */
	bool matched;
	/* An earlier watch reported it. */
	bool restored;
	/* It may carry the counters of another target, which must be reopened before it appears. */
	bool may_have_inherited;
	bool must_reopen;
	/* Records were lost since its counters were opened, and they have yet to be renewed. */
	bool unrecorded;
	uint64_t unrecorded_usec;
	/* Its counters were read since the latest loss, while it had no child to share them. */
	bool on_trial;
	/* From a request until every fork from before the end of that open has been heard of. */
	bool opening, open_is_over;
	unsigned n_requests;
	/* Its counters are no older than this. */
	uint64_t fresh_usec;
	struct poller_item pidfd;
	struct side_band_follower follower;

	uint64_t queued_usec;
	struct process *queue_prev, *queue_next;
};

struct process_table {
	struct watch base;
	struct task_monitor *monitor;
	struct task_listener listener;
	struct process *by_pid;
	struct process *targets, *others;
	size_t n_unproven;
	/* Some target may be `unrecorded`. */
	bool has_unrecorded;
	/* Those with news, oldest first. Each waits until all earlier events have been read. */
	struct process *queue;
	/* The youngest process whose birth has been dealt with; and the same for the scan in hand.
	 */
	struct proc_birth youngest, youngest_in_scan;
	/* This watch or an earlier one has made a scan, so later births can be told apart. */
	bool has_baseline;
};

/* Listed pids with inherited counters cover whatever is born, observed or not. */
static inline bool process_table_can_gain_targets(const struct process_table *table)
{
	return table->base.config->scope == SCOPE_PROCESS || table->base.mode != WATCH_OUTERMOST;
}

/* Makes no callbacks. */
void process_table_clear(struct process_table *table);

struct process *process_table_find(const struct process_table *table, pid_t pid);

/* A new outsider. The pid must not be in the table. NULL when out of memory. */
struct process *process_table_add(struct process_table *table, const struct proc_stat *stat);

/* For a process that is not in the set yet. Only a descendant takes a `root`. */
void process_set_role(struct process *process, enum process_role role, struct process *root);

void process_set_unproven(struct process *process, bool unproven);

/* Some counters have been closed, or opened anew, so unknown processes may lack them. */
void process_table_doubt_unknown(struct process_table *table);

void process_enqueue(struct process *process);
void process_dequeue(struct process *process);

void process_open_pidfd(struct process *process);
void process_mark_dead(struct process *process);

/* Asks the kernel, and marks it if it is dead. */
int process_check(struct process *process);

/*
 * Whether anything but itself may carry a target's counters. A listed pid's stay open for unknown
 * processes too, which keeps its total exact. Matches have no bound, so theirs cannot.
 */
bool process_may_have_descendants(const struct process *root);

/* Drops a dead process, and ends its target if nothing else is left of that. */
void process_remove(struct process *process);

/* Has a target's counters opened again, if it can have any. */
void process_reopen(struct process *root);

/* The same for every target whose counters may date from before that time. */
void process_table_reopen_older(struct process_table *table, uint64_t usec);

/*
 * For when records are missing. Any process may have lost its counters at an exec, and need not
 * look any different for it.
 */
void process_table_lose_records(struct process_table *table);

/* Reopens the `unrecorded` targets that are due. Returns 1 if the slice was too short. */
int process_table_reopen_unrecorded(struct process_table *table, struct slice slice);

void process_table_save(const struct process_table *table, struct buffer *out);
int process_table_load(struct process_table *table, const struct watch_state *saved);
