/*
 * The CPUs of nohz_full are meant to run their tasks undisturbed, and reading a CPU's counters
 * interrupts it. For `check` and `doctor`.
 */
#pragma once

#include "config/set_config.h"

/* Start from { 0 }. */
struct nohz {
	/* Both NULL if the machine has no such CPU. */
	struct cpu_map *cpus;
	struct cpu_map *present;
};

int nohz_read(struct nohz *nohz);
void nohz_clear(struct nohz *nohz);

/* Whether the set's ticks interrupt one of them: 1 with "CAUSE; WAY OUT" in `why`, or 0. */
int nohz_check_set(const struct nohz *nohz, const struct set_config *config, struct error *why);
