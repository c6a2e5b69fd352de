/* Memory for many small things that are freed together. Start from { 0 }. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arena {
	struct arena_chunk *chunks;
	/* An allocation has failed. */
	bool failed;
};

/* A zeroed array, or NULL. */
void *arena_new(struct arena *arena, size_t count, size_t size);
void arena_clear(struct arena *arena);
