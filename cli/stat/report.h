/* Gathers the samples of `counterctl stat`, and writes them in the chosen format. */
#pragma once

#include "set/sample_json.h"
#include "stat/format.h"

/* Start from { .printer.request, .sets }, both of which must outlive it. */
struct stat_report {
	struct stat_printer printer;
	const struct stat_sets *sets;
	/* What has been added since the last print. */
	struct stat_result result;
	uint64_t n_printed;
	/* The negative errno of the first thing that could not be kept or written, or 0. */
	int failure;
	struct sample_encoder encoder;
};

/* Does nothing if it is open. Returns an exit status, and has complained if it is not 0. */
int stat_report_open(struct stat_report *report);
void stat_report_clear(struct stat_report *report);

void stat_report_add(struct stat_report *report, const struct stat_set *set,
                     const struct sample *sample);

/* As stat_result_add_absent(). */
void stat_report_add_absent(struct stat_report *report, const struct stat_set *set,
                            const struct sample *sample, const char *key);

/* Prints what has been added, and forgets it. */
void stat_report_print(struct stat_report *report);
