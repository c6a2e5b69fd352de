/* `alerts --since`: each time that an alert fired, from AlertHistory. */
#pragma once

#include "options.h"

struct past_alerts_request {
	/* Any may be NULL. The times are as they were typed. */
	const char *set, *since, *until;
	bool follow;
};

/* Returns the exit status. */
int past_alerts_show(const struct options *options, const struct past_alerts_request *request);
