/* Where a CPU sits in the machine. */
#pragma once

#include "config/set_config.h"

struct topology_key {
	char text[48];
};

/* The key of an online CPU's row: "all", "3", "S0-D0-C3", "S0" or "N0". */
int topology_key(const char *sysfs, int cpu, enum by by, struct topology_key *ret);
