/* Names that libpfm4 4.13 encodes otherwise than Intel's tables do, often as another event. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

/*
 * Corrects the encoding of `name` on libpfm4's PMU `pmu`, if it is one of the known wrong ones.
 * `full_name` is as libpfm4 spells it out, with aliases resolved and default unit masks added.
 * Returns false if such a name is combined with other unit masks, so that it cannot be corrected.
 */
bool libpfm_correct(const char *pmu, const char *name, const char *full_name,
                    struct perf_event_attr *attr);
