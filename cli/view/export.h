/* Samples for programs: JSON lines, or CSV with a record for each value, part and bucket. */
#pragma once

#include "client/counterd.h"
#include "options.h"

/* Prints what comes before the first sample. */
void export_begin(enum format format);

/* The reply must have a sample. 0 or -ENOMEM. */
int export_sample(enum format format, const struct counterd_reply *reply);
