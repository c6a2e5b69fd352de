/* Building events, for the resolvers in this folder. What is half built, the list cleans up. */
#pragma once

#include "event/event.h"

/* Appends a blank event. The pointer is good until the list next grows. */
int event_list_add(struct event_list *list, enum event_kind kind, struct event_spec **ret,
                   struct error *error);

/* Drops every event from `count` on. */
void event_list_truncate(struct event_list *list, size_t count);

/* Copies its arguments. cpus may be NULL. */
int event_spec_add_part(struct event_spec *event, const char *pmu,
                        const struct perf_event_attr *attr, const struct cpu_map *cpus,
                        struct error *error);

/* Gives the reason why the event cannot be counted, unless it has one. */
int event_spec_set_unavailable(struct event_spec *event, const char *reason, struct error *error);

/* Passes `result` on, except -ENOENT for an optional event: that error becomes its reason. */
int event_spec_excuse(struct event_spec *event, int result, struct error *error);

/* Gives it the unit and the scale of a count of nanoseconds. */
int event_spec_set_nanoseconds(struct event_spec *event, struct error *error);

/* Adds a word to `ignored`. */
int event_spec_ignore(struct event_spec *event, const char *word, struct error *error);

/* Whether it is one of the clocks: task-clock, cpu-clock or duration_time. */
bool event_spec_is_clock(const struct event_spec *event);

/* Whether its modifiers leave anything out. */
bool event_spec_excludes(const struct event_spec *event);

/* Whether :u would leave it anything to count, and is all the privilege that it needs. */
bool event_spec_counts_in_user_mode(const struct event_spec *event);

#define TOPDOWN_SLOTS_CONFIG 0x0400

/* The `slots` event for a TOPDOWN_METRIC part. It is the leader's modifiers that take effect. */
struct perf_event_attr event_part_topdown_leader(const struct event_part *part);

/* Replaces one of an event's strings. */
PRINTF(3, 4) int event_string_set(char **string, struct error *error, const char *format, ...);

enum syscall_edge {
	SYSCALL_NONE,
	SYSCALL_ENTER,
	SYSCALL_EXIT,
};

/* Whether it is one of the kernel's own `syscalls:` tracepoints, and of which kind. */
enum syscall_edge event_spec_syscall_edge(const struct event_spec *event);
