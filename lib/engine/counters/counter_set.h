/*
 * All the perf events of one plan, on any number of targets. It tries the events, keeps uprobes on
 * their files, runs the rotation and follows CPU hotplug. Its owner adds the targets, and decides
 * where their counts go.
 */
#pragma once

#include "engine/counters/foreign_watch.h"
#include "engine/counters/target_counters.h"

/* Embed it in the owner's own data. */
struct counter_set {
	struct target_list targets;
	struct cpu_listener cpu_listener;

	struct trial_open *trial;
	/*
	 * The last close of a tracepoint blocks all tracepoint opens for 50 ms. These stopped
	 * events keep any target's close from being the last.
	 */
	struct evlist *tracepoint_holds;
	struct event *tracepoint_timer;
	struct foreign_watch foreign;
	struct uprobe_watch *uprobes;
	struct rotation_timer *rotation;
	/* Until the start: CPUs that have come or gone since the state was saved. */
	struct cpu_map *changed_cpus;
	/* The negative errno that keeps it from opening anything, or 0. */
	int error;
};

/*
 * `saved` and `fds` may be NULL; the targets are the owner's to restore. ops->changed is also
 * called, with NULL, when the set itself may have settled. Clear it even on failure, after its
 * targets.
 */
int counter_set_init(struct counter_set *set, struct counter_env *env, struct plan *plan,
                     const struct target_counters_ops *ops, void *userdata,
                     const struct counters_state *saved, struct fdbag *fds);
void counter_set_clear(struct counter_set *set);

void counter_set_start(struct counter_set *set);

/* Whether the events have been tried, and no open is under way. */
bool counter_set_is_settled(const struct counter_set *set);

/* Closes the events of the trial open; but for tracepoints, if targets will come and go. */
void counter_set_end_trial(struct counter_set *set, bool hold_tracepoints);

/* Starts and stops groups after a change to the plan's `enabled` or `paused`. */
int counter_set_apply(struct counter_set *set, bool restart_rotation);

/*
 * Reports a gap for each tracepoint that another tool's BPF program may have been hiding. The
 * kernel keeps no trace of one that has gone, so the set also checks by itself when a second passes
 * without.
 */
void counter_set_check_tracepoints(struct counter_set *set, bool commit);

/* The tick has been saved, so what marked it may be forgotten. It also retries the watch. */
void counter_set_ticked(struct counter_set *set);

bool counter_set_is_rotating(const struct counter_set *set);

size_t counter_set_n_fds(const struct counter_set *set);
void counter_set_lend_fds(const struct counter_set *set, struct fdbag *fds);

/* All but the columns and the targets. */
void counter_set_save(const struct counter_set *set, struct buffer *out);
