/* What all the sets of one process share. It outlives them. */
#pragma once

#include "base/fdbag.h"
#include "base/snapshot.h"
#include "engine/core_usage.h"
#include "engine/counters/env.h"
#include "target/container/container_names.h"
#include "target/task/task_monitor.h"

struct host {
	struct counter_env env;
	/* For sets of tasks on plain perf events. */
	struct task_monitor *monitor;
	struct cpu_listener cpu_listener;
	struct container_names *containers;
	/* Read once, so that no shortage of fds can pass for a reboot. */
	uint64_t boot;

	/* NULL while no set uses it. */
	struct core *core;
	/* The outcome of the last attempt to load its programs, until it is taken. */
	struct bpf_table *loaded;
	struct error load_error;
	/* It failed for want of privilege. */
	bool load_denied;

	/* The core's fds have changed. With `now`, they are to be stored at once. May be NULL. */
	void (*fds_changed)(void *userdata, bool now);
	void *userdata;
};

int host_new(struct poller *poller, struct host **ret);
void host_free(struct host *host);
DEFINE_AUTO(host, host_free)

/*
 * The BPF core. Loading it blocks, unless host_preload() has done that. A failure is remembered,
 * and tried again only after host_forget_preload().
 */
int host_get_core(struct host *host, struct core **ret, struct error *why);

/* Loads the core's programs on the opener, ahead of any job that is submitted later. */
void host_preload(struct host *host);
void host_forget_preload(struct host *host);

/* What only transient sets use of the core. */
struct core_usage host_transient_usage(const struct host *host);

/* Visits the events of the core's counters that are counting, or about to. */
void host_for_each_shared_event(const struct host *host, shared_event_fn visit, void *userdata);

/* Whether there is a core that is not just for transient sets. */
bool host_has_state(const struct host *host);

/* These are about such a core, and leave out what only transient sets use. */
void host_save(const struct host *host, struct buffer *out);
void host_lend_fds(const struct host *host, struct fdbag *fds);
void host_disown_fds(struct host *host);

/* Before any set is made. -ENOENT if the core's fds are missing, or of another version. */
int host_restore(struct host *host, struct snapshot saved, unsigned version, struct fdbag *fds);

/* The core's, with its counters. Each set on it counts the part that it uses among its own. */
size_t host_n_shared_fds(const struct host *host);
