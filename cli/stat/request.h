/* What the command line of `counterctl stat` asks for. Nothing here looks at the machine. */
#pragma once

#include "flag_lists.h"
#include "options.h"

enum stat_format {
	STAT_TABLE,
	/* perf's -x and -j. */
	STAT_PERF_COLUMNS,
	STAT_PERF_JSON,
	STAT_JSON,
	STAT_CSV,
};

/* Start from { 0 }. Strings that it does not own are the command line's. */
struct stat_request {
	struct event_flags events;
	/* Presets and their metrics. */
	struct words metrics;
	/* The modifier of --all-user or --all-kernel, or NULL. */
	const char *level;
	/* How many -d. */
	unsigned detail;
	/* -n: no default events. */
	bool null_run;

	/* Among cgroups, an empty one is the machine. */
	struct words targets;
	/* How many -e came before the last -G. Unless it is 0, later ones count the machine. */
	size_t n_cgroup_events;
	/* NULL for all. */
	struct cpu_map *cpus;
	/* NULL if there is none. */
	char **command;
	enum scope scope;
	/* BY_TOTAL unless a flag asks for finer rows. */
	enum by by;
	/* The targets are those of --for-each-cgroup: regular expressions, and not globs. */
	bool cgroup_patterns;
	bool no_inherit;
	/* The command is the target, and not just the measure of how long to count. */
	bool counts_command;

	/* Each is 0 if it was not given. */
	uint64_t delay_usec;
	uint64_t timeout_usec;
	uint64_t interval_usec;
	uint64_t interval_count;
	/* 0 is for ever. */
	uint64_t n_runs;
	bool sync;

	enum stat_format format;
	const char *separator;
	/* A file, else an fd, else the format's standard stream. */
	const char *output;
	int log_fd;
	bool append;
	bool plain_numbers;
	/* "count", "name", the name of an event or a metric; or NULL. */
	const char *sort;
	bool hide_zeros;
	/* Of --parts. */
	bool has_max_parts;
	size_t max_parts;
	bool verbose;
};

/* Returns an exit status, and has complained if it is not 0. */
int stat_request_parse(struct stat_request *request, struct options *options, int argc,
                       char **argv);
void stat_request_clear(struct stat_request *request);

/* As in `-e a -G x -e b`, where perf counts b for the whole machine. */
static inline bool stat_request_has_trailing_events(const struct stat_request *request)
{
	return request->n_cgroup_events > 0 && request->n_cgroup_events < request->events.count;
}

/* Whether the report is of the mean of several runs. Other reports are made for each. */
static inline bool stat_request_averages(const struct stat_request *request)
{
	return request->n_runs != 1 && !request->interval_usec && request->format < STAT_JSON;
}

/*
 * As complain(). Where that would land among the lines of perf's formats, which a program is
 * reading, it is made a comment.
 */
void stat_tell(const struct stat_request *request, const char *format, ...) PRINTF(2, 3);

/* Whether it is such a place. */
bool stat_shares_stderr(const struct stat_request *request);
