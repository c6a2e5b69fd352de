/* The checks of `counterctl doctor`. Where it can, a check tries the thing instead of inferring. */
#pragma once

#include "base/cleanup.h"
#include "event/event.h"

enum verdict {
	VERDICT_OK,
	/* Some sets or events will not count, or not as well as they could. */
	VERDICT_LIMITED,
	/* Nothing counts, or counts are wrong. */
	VERDICT_BROKEN,
};

struct finding {
	enum verdict verdict;
	char detail[640];
	/* Empty if there is nothing to do. */
	char fix[256];
};

struct patient {
	struct event_catalog *catalog;
	const char *socket;
};

typedef struct finding check_fn(const struct patient *patient);

/* fix may be NULL. */
struct finding finding_make(enum verdict verdict, const char *fix, const char *format, ...)
        PRINTF(3, 4);

/* A limit, from a message of lib/ in its usual form: "CAUSE; WAY OUT". */
struct finding finding_from_message(const char *message);

/* access.c */
check_fn check_capabilities, check_paranoid, check_fds, check_socket;

/* kernel.c */
check_fn check_kernel, check_tracefs, check_cgroup2, check_uprobes, check_bpf;

/* pmu.c */
check_fn check_pmu, check_counters, check_nmi_watchdog;
