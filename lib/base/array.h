/* Arrays that grow by doubling. */
#pragma once

#include <stddef.h>

/* Makes room for `needed` elements, zeroing the new ones. Returns 0 or -ENOMEM. */
#define ARRAY_RESERVE(array, capacity, needed)                                                     \
	array_reserve(&(array), &(capacity), (needed), sizeof(*(array)))

int array_reserve(void *array, size_t *capacity, size_t needed, size_t element_size);
