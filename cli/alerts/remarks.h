/* What an answer of AlertHistory leaves out, and why it may be empty. */
#pragma once

#include "options.h"
#include "remote/past.h"

/* What was asked. */
struct alert_remarks {
	const struct options *options;
	const struct catalog *catalog;
	/* NULL for all. */
	const struct catalog_set *set;
	struct past_range range;
	uint64_t now_usec;
};

/* `end` is the parameters of the last reply. Only a table has remarks on standard output. */
void alert_remarks_print(const struct alert_remarks *remarks, json_t *end, bool empty);

/* Only that records were dropped, if any were. */
void alert_remarks_lost(const json_t *end);
