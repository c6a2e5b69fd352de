/* What is behind a sample and a row. Strings and JSON values are borrowed from the reply's root. */
#pragma once

#include <jansson.h>

#include "client/counterd.h"
#include "client/subtotals.h"

struct counterd_row {
	const struct counterd_sample *sample;
	json_t *json;
	const char *key;
	const char *name;
	json_int_t id;
	bool gone;
	bool left_out;
	json_t *labels;
	json_t *values;
	json_t *metrics;
	/* Owned. */
	struct client_subtotals *subtotals;
};

struct counterd_sample {
	const char *set;
	const char *epoch;
	json_int_t generation;
	json_int_t first_seq;
	json_int_t seq;
	json_int_t time_usec;
	json_int_t duration_usec;
	json_int_t omitted_rows;
	/* Negative if it has none. */
	json_int_t targets;
	json_int_t clock_step_usec;
	bool partial;
	bool is_summary;
	bool incomplete;
	struct counterd_row *rows;
	size_t n_rows;
	/* Its key is NULL if there is none. */
	struct counterd_row remainder;
	/* Owned arrays of names. */
	json_t *events;
	json_t *metrics;
};

/* -EBADMSG if the JSON is not of the right shape. Clear the sample even after a failure. */
int client_sample_parse(struct counterd_sample *sample, json_t *object);
void client_sample_clear(struct counterd_sample *sample);
