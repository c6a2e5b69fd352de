/* What AlertHistory is asked. */
#pragma once

#include "set/sample.h"

struct alert_request {
	/* NULL for all sets. */
	const char *set;
	/* Both are included. For no bound they are 0 and UINT64_MAX. */
	uint64_t since_usec, until_usec;
	/* They are on the clock as it stood then, not as it stands now. */
	bool as_recorded;
	/* The daemon's clock, and the time on it. Both are 0 for a saved file. */
	struct wall_clock clock;
	uint64_t now_usec;
};

static inline bool alert_request_has_set(const struct alert_request *request, const char *set)
{
	return !request->set || strcmp(request->set, set) == 0;
}
