/* Samples for programs: JSON lines, or CSV with a record for each value, part and bucket. */
#pragma once

#include "client/counterd.h"
#include "options.h"
#include "view/selection.h"

/* Prints what comes before the first sample. */
void export_begin(enum format format);

/* The reply must have a sample. 0 or -ENOMEM. */
int export_sample(enum format format, const struct counterd_reply *reply);

struct export_selection {
	const struct globs *names;
	const struct globs *rows;
	/* The set's, for the titles of rows. */
	const char *by;
};

/*
 * The same for history, whose CSV has more columns for summaries. The second returns 1 if any row
 * was selected, and else 0.
 */
void export_past_begin(enum format format);
int export_past_sample(enum format format, const struct counterd_reply *reply,
                       const struct export_selection *selection);
