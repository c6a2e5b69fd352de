/* A two-dimensional array that knows its own size. */
#pragma once

#include <stdalign.h>
#include <stddef.h>

struct xyarray {
	size_t n_x;
	size_t n_y;
	size_t entry_size;
	alignas(max_align_t) char entries[];
};

/* The entries are zeroed. -EOVERFLOW if the size does not fit a size_t. */
int xyarray_new(size_t n_x, size_t n_y, size_t entry_size, struct xyarray **ret);
void xyarray_free(struct xyarray *array);

/* array may be NULL. */
static inline size_t xyarray_count(const struct xyarray *array)
{
	return array ? array->n_x * array->n_y : 0;
}

/* The entries in a row, y fastest. NULL out of bounds. */
static inline void *xyarray_nth(struct xyarray *array, size_t index)
{
	return index < xyarray_count(array) ? array->entries + index * array->entry_size : NULL;
}
