#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <sys/param.h>

#include "base/cleanup.h"

#define CHUNK_SIZE ((size_t)16 << 10)

struct arena_chunk {
	struct arena_chunk *next;
	size_t size, used;
	alignas(max_align_t) char data[];
};

void *arena_new(struct arena *arena, size_t count, size_t size)
{
	struct arena_chunk *chunk = arena->chunks;

	arena->failed |= __builtin_mul_overflow(count, size, &size) || size > SIZE_MAX / 2;
	if (arena->failed)
		return NULL;
	size = roundup(size, alignof(max_align_t));
	if (!chunk || chunk->size - chunk->used < size) {
		chunk = calloc(1, sizeof(*chunk) + MAX(size, CHUNK_SIZE));
		arena->failed = !chunk;
		if (!chunk)
			return NULL;
		chunk->size = MAX(size, CHUNK_SIZE);
		chunk->next = TAKE(arena->chunks, chunk);
	}
	return chunk->data + TAKE(chunk->used, chunk->used + size);
}

void arena_clear(struct arena *arena)
{
	while (arena->chunks)
		free(TAKE(arena->chunks, arena->chunks->next));
	arena->failed = false;
}
