/* One [set], validated and immutable. Whoever keeps it holds a reference, counted on one thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "config/expr.h"
#include "config/problem.h"
#include "event/event.h"

enum scope {
	SCOPE_MACHINE,
	SCOPE_PID,
	SCOPE_TID,
	SCOPE_PROCESS,
	SCOPE_CGROUP,
	SCOPE_UNIT,
	SCOPE_CONTAINER,
	SCOPE_POD,
};

enum by {
	BY_TOTAL,
	BY_CPU,
	BY_CORE,
	BY_SOCKET,
	BY_NODE,
	BY_CGROUP,
	BY_PROCESS,
	BY_THREAD,
};

enum engine_choice {
	ENGINE_AUTO,
	ENGINE_PERF,
	ENGINE_BPF,
	ENGINE_PREFER_BPF,
};

enum remainder_choice {
	REMAINDER_AUTO,
	REMAINDER_NO,
	REMAINDER_YES,
};

/* How the targets of a set that a client has opened depend on what its base counts now. */
enum confinement {
	CONFINE_NONE,
	/* Only what is in its own target and in the base. */
	CONFINE_WITHIN,
	/* Just what is in the base: no name would find the children of its processes again. */
	CONFINE_SAME,
};

/* The expression's names are the set's events, in order, then the metrics before this one. */
struct metric_config {
	char *name;
	char *text;
	struct expr *expr;
};

/* The expression's names are the set's events, then all of its metrics, then `targets`. */
struct alert_config {
	char *name;
	/* The whole rule, as written. */
	char *text;
	struct expr *expr;
	/* Of its value, from set_config_unit_of(). */
	const char *unit;
	bool above;
	double threshold;
	/* The length of its sliding window, or 0 if it is judged on each tick alone. */
	uint64_t over_usec;
	uint64_t for_usec;
	bool uses_targets;
	/* It uses nothing else, and so is judged once for the set and not for each row. */
	bool of_set;
};

/* The most that one set may have. */
#define METRIC_LIMIT 256
#define ALERT_LIMIT 256
#define TARGET_LIMIT 65536
#define SPLIT_LIMIT 256

#define DEFAULT_MAX_KEYS 512

struct set_config {
	unsigned references;
	char *name;
	struct origin origin;
	/* What its origins point to. */
	char *file;

	struct event_list events;
	/* One for each event. */
	struct origin *event_origins;

	enum scope scope;
	struct origin scope_origin;
	/* No target was written, even if the scope stands in for that, as with `by = cgroup`. */
	bool whole_machine;
	/* For SCOPE_PID and SCOPE_TID; sorted, without repeats. */
	pid_t *pids;
	size_t n_pids;
	/*
	 * For the other scopes; sorted, without repeats. Cgroup globs have no slash at either end,
	 * and the root is ".".
	 */
	char **patterns;
	size_t n_patterns;
	/* For SCOPE_CGROUP, in the same form: the matches that stand for their children. */
	char **splits;
	size_t n_splits;
	struct origin split_origin;
	/* NULL for all. */
	struct cpu_map *cpus;
	struct origin cpus_origin;
	enum by by;
	enum remainder_choice remainder;
	struct origin by_origin;
	struct origin remainder_origin;
	/* For each event, whether the remainder has it; NULL if there is none. See remainder.h. */
	bool *remainder_events;

	uint64_t interval_usec;
	/* 0 leaves multiplexing to the kernel. */
	unsigned slots;
	uint64_t rotate_usec;

	struct metric_config *metrics;
	size_t n_metrics;
	struct alert_config *alerts;
	size_t n_alerts;

	uint64_t history_usec;
	uint64_t history_max_bytes;
	/* How long its samples and alerts stay on disk; 0 if they are not stored. */
	uint64_t keep_usec;
	size_t max_rows;
	size_t max_keys;
	bool export;
	bool enabled;
	enum engine_choice engine;
	struct origin engine_origin;
	/* Those that it uses, without their text. */
	struct preset *presets;

	/* It lives as long as a client's call, and is never saved. The rest is only for such sets.
	 */
	bool transient;
	/* Its client may learn only what the base covers. */
	bool restricted;
	/* The configured set that it borrows events from, as that was then; or NULL. */
	struct set_config *base;
	/* Any but CONFINE_NONE needs BPF for both sets. */
	enum confinement confinement;
	/* On BPF, no other process is counted, not even its children; or 0. */
	pid_t only_pid;
};

struct set_config *set_config_ref(struct set_config *config);
void set_config_unref(struct set_config *config);
DEFINE_AUTO(set_config, set_config_unref)

/* The word as in a config file. */
const char *by_name(enum by by);
const char *scope_name(enum scope scope);

/*
 * The unit of one of the set's metrics or alerts, or NULL. It is the event's for the size of one
 * occurrence, such as p99(EVENT), and for the name of such a metric. Arithmetic may convert to any
 * unit, and so has none.
 */
const char *set_config_unit_of(const struct set_config *config, const struct expr *expr);

/* Appends text that is equal for two sets just when scope, its list, `cpus` and `by` are. */
void set_config_target_identity(const struct set_config *config, struct buffer *out);

/* Likewise for all that the set means, however and wherever it was written. */
void set_config_identity(const struct set_config *config, struct buffer *out);

/* Likewise for one alert: its name and its rule. */
void alert_config_identity(const struct alert_config *alert, struct buffer *out);

static inline bool scope_is_tasks(enum scope scope)
{
	return scope == SCOPE_PID || scope == SCOPE_TID || scope == SCOPE_PROCESS;
}

/* Its cgroups are picked by names that their paths do not tell. */
static inline bool scope_is_containers(enum scope scope)
{
	return scope == SCOPE_CONTAINER || scope == SCOPE_POD;
}

static inline bool scope_is_cgroups(enum scope scope)
{
	return scope == SCOPE_CGROUP || scope == SCOPE_UNIT || scope_is_containers(scope);
}

static inline bool by_is_tasks(enum by by)
{
	return by == BY_PROCESS || by == BY_THREAD;
}

/* Whether rows come and go with cgroups or tasks. Otherwise they stand for CPUs, or for all. */
static inline bool by_is_targets(enum by by)
{
	return by == BY_CGROUP || by_is_tasks(by);
}

/* Whether the set counts on that CPU when it is online. */
static inline bool set_config_wants_cpu(const struct set_config *config, int cpu)
{
	return !config->cpus || cpu_map_has(config->cpus, cpu);
}
