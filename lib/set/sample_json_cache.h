/*
 * The JSON of the rows of the last tick. A row that the next tick does not list as changed has the
 * same text again, unless the reasons or metrics of idle rows have changed.
 */
#pragma once

#include "base/buffer.h"
#include "set/sample.h"

struct cached_row {
	uint64_t serial;
	/* Where its text ends, and that of the next row begins. */
	size_t end;
};

/* For the ticks of one layout. Start from { 0 }. */
struct json_cache {
	/* 0 while it has no tick. */
	uint64_t seq;
	/* The reasons and metrics of that tick's idle rows. */
	struct buffer idle;
	struct buffer text;
	struct cached_row *rows, *next_rows;
	size_t n_rows, rows_capacity, next_capacity;

	/* For the tick in hand: how far its list of changes and the cached rows have been read. */
	bool is_usable;
	size_t n_listed, n_passed;
};

void json_cache_clear(struct json_cache *cache);

/* Before the rows of a sample. Returns whether it is worth using the other functions for it. */
bool json_cache_begin(struct json_cache *cache, const struct sample *sample);

/* For each row in turn: its text with the comma behind it, or NULL if it must be written. */
const char *json_cache_find(struct json_cache *cache, const struct sample *sample, size_t index,
                            size_t *ret_size);

/* Likewise, once the row is written. `end` counts from the start of the first row. */
static inline void json_cache_note(struct json_cache *cache, const struct sample *sample,
                                   size_t index, size_t end)
{
	cache->next_rows[index] = (struct cached_row){ sample->rows[index].serial, end };
}

/* Only if all rows were written: this is their text. */
void json_cache_end(struct json_cache *cache, const struct sample *sample, const char *text,
                    size_t size);
