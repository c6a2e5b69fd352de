/*
 * This copy of the daemon does each tick's work a second time, for every row, and aborts if that
 * gives anything else. With COUNTERD_AUDIT_WORK set, it also logs how much each tick looked at.
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define AUDIT(condition) ((condition) ? (void)0 : audit_fail(#condition, __FILE__, __LINE__))

static inline void audit_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: audit failed: %s\n", file, line, condition);
	abort();
}

static inline void audit_log_work(const char *what, size_t count)
{
	if (getenv("COUNTERD_AUDIT_WORK"))
		fprintf(stderr, "work: %s %zu\n", what, count);
}
