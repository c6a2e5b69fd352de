#include "base/array.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

HOT int array_reserve(void *array, size_t *capacity, size_t needed, size_t element_size)
{
	size_t count = MAX(needed, *capacity * 2);
	char *elements;

	if (needed <= *capacity)
		return 0;
	memcpy(&elements, array, sizeof(elements));
	elements = reallocarray(elements, count, element_size);
	if (!elements)
		return -ENOMEM;
	memset(elements + *capacity * element_size, 0, (count - *capacity) * element_size);
	memcpy(array, &elements, sizeof(elements));
	*capacity = count;
	return 0;
}
