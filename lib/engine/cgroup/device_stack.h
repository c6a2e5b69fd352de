/* Which block devices lie on which, as a logical volume or a RAID array does on its disks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Start from { sysfs }. It asks sysfs about a device when it is first asked itself. */
struct device_stack {
	const char *sysfs;
	/* Each device that has been looked up has a link to 0, and after it one to each disk. */
	struct device_link {
		dev_t upper, lower;
	} * links;
	size_t count, capacity;
};

void device_stack_clear(struct device_stack *stack);

/* Devices come and go, and their numbers are used again. It keeps its memory. */
static inline void device_stack_forget(struct device_stack *stack)
{
	stack->count = 0;
}

/*
 * 1 if `upper` lies directly on the disk `lower` or on a partition of it, else 0; or a negative
 * errno. A `lower` of 0 stands for any.
 */
int device_stack_lies_on(struct device_stack *stack, dev_t upper, dev_t lower);
