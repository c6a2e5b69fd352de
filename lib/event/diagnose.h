/* Turns the errno of a failed perf_event_open() into its cause. Safe on any thread. */
#pragma once

#include "event/event.h"

/*
 * Writes one sentence, without the event's name, and returns true if the refusal is of this
 * process and not of the event. error is negative. system_wide is true for CPUs and cgroups. sysfs
 * may be NULL for the real one.
 */
bool event_diagnose(const struct event_spec *event, int error, bool system_wide, const char *sysfs,
                    struct error *why);

/* Whether sysfs shows no core PMU. */
bool event_lacks_pmu(const char *sysfs);

/* For such a machine: "this virtual machine has no hardware PMU" or so. */
const char *event_no_pmu_reason(const char *sysfs);
