/*
 * The flags with which `watch` and `top` ask for a set of their own, and the Open calls that those
 * come to. Functions return an exit status, and have complained if it is not 0.
 */
#pragma once

#include "flag_lists.h"
#include "options.h"
#include "remote/opening.h"

enum {
	QUESTION_BY = 512,
	QUESTION_CONTAINER,
	QUESTION_FILTER,
	QUESTION_POD,
	QUESTION_PROCESS,
	QUESTION_UNIT,
};

/* For a verb's syntax. */
#define QUESTION_SHORTS "e:M:p:t:G:C:"
/* clang-format off */
#define QUESTION_LONGS \
	{ "by", required_argument, NULL, QUESTION_BY }, \
	{ "cgroup", required_argument, NULL, 'G' }, \
	{ "container", required_argument, NULL, QUESTION_CONTAINER }, \
	{ "cpu", required_argument, NULL, 'C' }, \
	{ "event", required_argument, NULL, 'e' }, \
	{ "filter", required_argument, NULL, QUESTION_FILTER }, \
	{ "metrics", required_argument, NULL, 'M' }, \
	{ "pid", required_argument, NULL, 'p' }, \
	{ "pod", required_argument, NULL, QUESTION_POD }, \
	{ "process", required_argument, NULL, QUESTION_PROCESS }, \
	{ "tid", required_argument, NULL, 't' }, \
	{ "unit", required_argument, NULL, QUESTION_UNIT }, \
	{ "use", required_argument, NULL, 'M' }
/* clang-format on */
#define QUESTION_HELP                                                                              \
	"\n"                                                                                       \
	"These count something else for as long as the command runs. What they leave out\n"        \
	"is that of SET, or of a configured set that covers the target.\n"                         \
	"  -e, --event EVENTS    a list as for perf; may repeat\n"                                 \
	"  --filter FILTER       for the tracepoint of the -e before it\n"                         \
	"  -M, --use PRESETS     such as waiting,disk\n"                                           \
	"  --metrics PRESETS     the same, as perf stat spells it\n"                               \
	"  --unit UNITS          these systemd units; globs follow new ones\n"                     \
	"  --container NAMES     these containers; likewise\n"                                     \
	"  --pod NAMES           these pods, as POD or NAMESPACE/POD; likewise\n"                  \
	"  -G, --cgroup CGROUPS  these cgroups; likewise\n"                                        \
	"  --process NAMES       processes by name; likewise\n"                                    \
	"  -p, --pid PIDS        these processes, their threads and later children\n"              \
	"  -t, --tid TIDS        these threads\n"                                                  \
	"  -C, --cpu CPUS        only these CPUs, such as 0-3,8\n"                                 \
	"  --by ROWS             total, cpu, core, socket, node, cgroup, process, thread\n"

/* Start from { 0 }, and the first two if wanted. Its own strings aside, all are the command's. */
struct question {
	/* The `by` to try first for the whole machine, in place of "total". */
	const char *machine_by;
	/* Wanted of a call that is like a set, unless the user gives one; 0 for the set's. */
	uint64_t usual_interval_usec;

	/* One of these flags was given. */
	bool asked;
	struct event_flags events;
	struct words presets;
	enum scope scope;
	struct words targets;
	const char *cpus;
	const char *by;

	/* From question_plan(): a few words for a tab, such as "redis". */
	struct buffer title;
};

void question_clear(struct question *question);

/* For one of the flags above, with its value in optarg. */
int question_take_flag(struct question *question, int flag);

/* Adds the calls. `set` is the verb's SET or NULL, and interval_usec its --interval or 0. */
int question_plan(struct question *question, const char *set, uint64_t interval_usec,
                  const struct catalog *catalog, const char *socket, struct opening *opening);
