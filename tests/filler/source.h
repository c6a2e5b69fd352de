/* The made-up ticks of one set. Each row repeats its counts until the script gives others. */
#pragma once

#include <jansson.h>

#include "support/samples.h"

struct source {
	/* Its last row is the remainder, if it has one. */
	struct test_samples samples;
	/* The script's last word on each row, by serial. */
	json_t *rows;
	uint64_t seed;
	/* What source_tick() lends. */
	struct sample tick;
};

/* Ends the program unless the JSON has that format. */
void unpack(json_t *json, const char *format, ...);

/* Start from { 0 }. A new generation keeps the rows and their totals, and a new epoch does not. */
void source_configure(struct source *source, json_t *command, uint64_t now_usec);
void source_clear(struct source *source);

void source_set_row(struct source *source, json_t *command);

uint64_t source_next_usec(const struct source *source);
const struct sample *source_tick(struct source *source, struct wall_clock clock);
