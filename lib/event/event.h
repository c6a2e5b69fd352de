/*
 * Events as people name them, resolved into what perf_event_open() takes. Nothing here opens a
 * counter, so a list resolves the same with or without privilege, and against a made-up sysfs.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "counter/cpu_map.h"
#include "event/measure.h"

enum event_kind {
	EVENT_SOFTWARE,
	EVENT_TRACEPOINT,
	EVENT_BREAKPOINT,
	EVENT_UPROBE,
	/* Takes a counter of a CPU's own PMU. */
	EVENT_CORE,
	/* Of a PMU with a cpumask: it counts for a part of the machine, never for a task. */
	EVENT_UNCORE,
	/* Reads a register that always runs, and groups with software events: the msr PMU. */
	EVENT_MSR,
	/* duration_time: nanoseconds by the clock, with no kernel event behind it. */
	EVENT_WALL_TIME,
	/* cpu-wait. It has a measure, and no parts. */
	EVENT_CPU_WAIT,
	/* Read from a file of each cgroup. It has no parts. */
	EVENT_CGROUP,
};

/* The numbers are in identities, and so in saved state. */
enum cgroup_stat {
	CGROUP_THROTTLED,
	CGROUP_CPU_STALL,
	CGROUP_MEMORY_STALL,
	CGROUP_IO_STALL,
	CGROUP_READ_BYTES,
	CGROUP_WRITE_BYTES,
	CGROUP_STAT_COUNT,
};

/* Intel's top-down metric events count only in a group that its `slots` event leads. */
enum topdown_role {
	TOPDOWN_NONE,
	TOPDOWN_SLOTS,
	TOPDOWN_METRIC,
};

/* One kernel event. */
struct event_part {
	/* What to count. How to (disabled, inherit, read_format) is left to whoever opens it. */
	struct perf_event_attr attr;
	char *pmu;
	/* An uncore PMU's cpumask or a hybrid PMU's CPUs. NULL where any CPU will do. */
	struct cpu_map *cpus;
	enum topdown_role topdown;
};

/* One named value: the sum of its parts, which are uncore boxes or a hybrid CPU's core PMUs. */
struct event_spec {
	char *name;
	/* As written, with the group's modifiers; for a glob, the one match. */
	char *text;
	enum event_kind kind;
	/* For EVENT_CGROUP. */
	enum cgroup_stat cgroup_stat;
	struct event_part *parts;
	size_t n_parts;

	/* "SUBSYSTEM:NAME" if it is a tracepoint that was given by name. */
	char *tracepoint;
	/* That name is of a kprobe, a uprobe or another event without a static tracepoint. */
	bool dynamic;
	/* A tracepoint filter as written, as the kernel is to get it, and as parsed; or NULL. */
	char *filter;
	char *kernel_filter;
	struct filter_node *filter_tree;
	/* NULL for a plain count. An unavailable event's has only `amount`, `keyed` and `hist`. */
	struct measure *measure;
	/* What event_spec_drop_owner() took away. */
	struct measure *dropped_measure;
	/* For a uprobe. The file can change, so its part leaves path and offset to uprobe.h. */
	char *probe_file;
	char *probe_symbol;
	bool probe_on_return;

	/* count * scale is in `unit`. NULL and 1 for a plain count; "s" and 1e-9 for the clocks. */
	char *unit;
	double scale;
	/* The kernel's count is divided by 2^shift, so that totals last; `scale` includes it. */
	unsigned shift;

	/* Events of one {group} share a number above 0, and stand next to each other. */
	unsigned group;
	/* The group may be split if it cannot run whole (:W). */
	bool weak;
	/* It is an event of just some of a hybrid CPU's PMUs, and says nothing of the others. */
	bool one_pmu;
	/* :u, :k or :h was written. */
	bool has_levels;
	/* It has a `-` before it: what this machine lacks for it is a reason, and no mistake. */
	bool optional;
	/* What was written but has no bearing on a count, such as "period, :p"; or NULL. */
	char *ignored;
	/* Why it may not count what was meant, or NULL. */
	char *caveat;

	/* Why a known event cannot be counted here, or NULL. Such an event may have no parts. */
	char *unavailable;
	/* It is unavailable only for want of privilege, such as an unreadable tracefs. */
	bool denied;

	/* If it is borrowed: the event that owns all it points to, but `name` and `unavailable`. */
	const struct event_spec *original;
};

/* Start from { 0 }. */
struct event_list {
	struct event_spec *events;
	size_t count;
	size_t capacity;
	unsigned n_groups;
};

#define EVENT_LIST_LIMIT 1024
/* In bytes, for one entry of a list and for a filter. The latter is the kernel's limit too. */
#define EVENT_TEXT_LIMIT 4095

/* What the machine offers, read as it is needed and then remembered. For one thread at a time. */
struct event_catalog;

/* sysfs stands in for the whole of /sys; NULL means the real one. */
int event_catalog_new(const char *sysfs, struct event_catalog **ret);
void event_catalog_free(struct event_catalog *catalog);
DEFINE_AUTO(event_catalog, event_catalog_free)

/* What tracefs_mount_privately() returned. It must outlive the catalog. */
void event_catalog_lend_tracefs(struct event_catalog *catalog, int fd);

/*
 * Appends the events of a list in `perf -e` syntax, or leaves `list` as it was: -EINVAL for bad
 * syntax, -ENOENT for an unknown name, -E2BIG past the limit. An unknown name with `-` before it
 * stays in the list as unavailable. Space around entries and empty entries are ignored. Names may
 * repeat.
 */
int event_list_parse(struct event_list *list, struct event_catalog *catalog, const char *text,
                     struct error *error);
void event_list_clear(struct event_list *list);

/*
 * Checks that the event is a tracepoint and has the filter's fields, then keeps a copy. A command
 * name that no task can have gives the event a caveat. A field that an optional event lacks makes
 * it unavailable.
 */
int event_spec_set_filter(struct event_spec *event, struct event_catalog *catalog,
                          const char *filter, struct error *error);

/*
 * Adds :u or :k to the event and its text, but not to its name. Returns 1; or 0, with nothing
 * changed, if levels were written or its PMU knows none.
 */
int event_spec_restrict(struct event_spec *event, const char *level, struct error *error);

/* Makes a plain count of an event whose only term is `owner`. Others stay as they are. */
void event_spec_drop_owner(struct event_spec *event);

/* Fills in an empty event as one that counts what `original` was written to, and must not outlive
 * it. */
int event_spec_borrow(struct event_spec *event, const struct event_spec *original,
                      struct error *error);

/* Appends text that is equal for two events just when they count the same. The name is no part. */
void event_spec_identity(const struct event_spec *event, struct buffer *out);

/* Whether their identities are equal; or -ENOMEM. */
int event_specs_are_alike(const struct event_spec *a, const struct event_spec *b);

/* Whether it competes with other tools for a hardware counter. Energy meters, for one, do not. */
bool event_spec_needs_counter(const struct event_spec *event);

static inline bool event_spec_is_keyed(const struct event_spec *event)
{
	return event->measure && event->measure->keyed;
}

static inline bool event_spec_is_histogram(const struct event_spec *event)
{
	return event->measure && event->measure->hist;
}

/* One word, such as "software", "tracepoint" or "hardware". */
const char *event_kind_name(enum event_kind kind);
