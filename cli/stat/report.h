/* Prints the samples of `counterctl stat`: a table, perf stat's -x columns, CSV or JSON. */
#pragma once

#include <sys/resource.h>

#include "output/table.h"
#include "set/sample_json.h"
#include "stat/request.h"

/* Start from { .request, .config }, both of which must outlive it. */
struct stat_report {
	const struct stat_request *request;
	const struct set_config *config;

	FILE *out;
	uint64_t n_printed;
	/* Of all the samples printed. */
	uint64_t elapsed_usec;
	struct table table;
	/* For JSON: the set's layout without the hidden clock, and with no name twice. */
	struct layout *layout;
	struct sample_encoder encoder;
};

/* Opens the file of -o, if there is one. */
int stat_report_open(struct stat_report *report);
void stat_report_clear(struct stat_report *report);

/* Prints and flushes. A negative errno if it cannot. */
int stat_report_print(struct stat_report *report, const struct sample *sample);

/* Likewise for the times below a single table. usage is the command's, or NULL. */
int stat_report_finish(struct stat_report *report, const struct rusage *usage);
