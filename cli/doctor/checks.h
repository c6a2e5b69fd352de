/* The checks of `counterctl doctor`. Where it can, a check tries the thing instead of inferring. */
#pragma once

#include "event/event.h"
#include "finding.h"

struct patient {
	struct event_catalog *catalog;
	const char *socket;
};

typedef struct finding check_fn(const struct patient *patient);

/* access.c */
check_fn check_capabilities, check_paranoid, check_fds, check_socket;

/* kernel.c */
check_fn check_kernel, check_tracefs, check_cgroup2, check_uprobes, check_bpf;

/* nohz_full.c */
check_fn check_nohz_full;

/* pmu.c */
check_fn check_pmu, check_counters, check_nmi_watchdog;
