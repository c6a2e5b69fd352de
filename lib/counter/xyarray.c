#include "counter/xyarray.h"

#include <errno.h>
#include <stdlib.h>

int xyarray_new(size_t n_x, size_t n_y, size_t entry_size, struct xyarray **ret)
{
	struct xyarray *array;
	size_t size;

	if (__builtin_mul_overflow(n_x, n_y, &size) ||
	    __builtin_mul_overflow(size, entry_size, &size) ||
	    __builtin_add_overflow(size, sizeof(*array), &size))
		return -EOVERFLOW;
	array = calloc(1, size);
	if (!array)
		return -ENOMEM;
	array->n_x = n_x;
	array->n_y = n_y;
	array->entry_size = entry_size;
	*ret = array;
	return 0;
}

void xyarray_free(struct xyarray *array)
{
	free(array);
}
