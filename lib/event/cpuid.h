/*
 * Which processor this is, spelled as perf does: "GenuineIntel-6-8F-8" for vendor, family, model
 * and stepping, or on Arm the MIDR register, "0x00000000410fd4f1".
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct cpuid {
	char text[64];
};

/* $COUNTERD_CPUID if that is set, and else that of one CPU. "unknown" if it cannot be told. */
int cpuid_read(const char *sysfs, int cpu, struct cpuid *ret, struct error *error);

bool cpuid_is_arm(const struct cpuid *id);

/*
 * Whether an extended regular expression matches the whole id, or the id without its stepping,
 * which on Arm is the id with variant and revision 0. Letter case is free.
 */
int cpuid_matches(const struct cpuid *id, const char *pattern, struct error *error);
