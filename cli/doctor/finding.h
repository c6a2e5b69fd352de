/* What one check has found, and what to do about it. */
#pragma once

#include "base/cleanup.h"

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

/* fix may be NULL. */
struct finding finding_make(enum verdict verdict, const char *fix, const char *format, ...)
        PRINTF(3, 4);

/* A limit, from a message of lib/ in its usual form: "CAUSE; WAY OUT". */
struct finding finding_from_message(const char *message);
