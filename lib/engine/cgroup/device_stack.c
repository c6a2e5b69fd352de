#include "engine/cgroup/device_stack.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/cleanup.h"

void device_stack_clear(struct device_stack *stack)
{
	free(stack->links);
	*stack = (struct device_stack){ stack->sysfs };
}

static int add_link(struct device_stack *stack, dev_t upper, dev_t lower)
{
	if (ARRAY_RESERVE(stack->links, stack->capacity, stack->count + 1) < 0)
		return -ENOMEM;
	stack->links[stack->count++] = (struct device_link){ upper, lower };
	return 0;
}

/* io.stat has whole disks only, and a partition's directory is within its disk's. */
static int add_slave(struct device_stack *stack, dev_t upper, int slaves_fd, const char *name)
{
	char path[NAME_MAX + 16], text[32] = "", *end;
	AUTO_CLOSE int fd = -1;
	unsigned long major;
	bool is_partition;

	snprintf(path, sizeof(path), "%s/partition", name);
	is_partition = faccessat(slaves_fd, path, F_OK, 0) == 0;
	snprintf(path, sizeof(path), "%s/%sdev", name, is_partition ? "../" : "");
	fd = openat(slaves_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return errno == ENOENT ? 0 : -errno;
	major = strtoul(text, &end, 10);
	return *end == ':' ? add_link(stack, upper, makedev(major, strtoul(end + 1, NULL, 10))) : 0;
}

/* Not with readdir(), which allocates. */
static int look_up(struct device_stack *stack, dev_t device)
{
	_Alignas(struct dirent64) char entries[2048];
	int r = add_link(stack, device, 0);
	AUTO_CLOSE int fd = -1;
	char path[PATH_MAX];
	ssize_t size = 0;

	if (r < 0)
		return r;
	snprintf(path, sizeof(path), "%s/dev/block/%u:%u/slaves", stack->sysfs, major(device),
	         minor(device));
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	while (r == 0 && (size = getdents64(fd, entries, sizeof(entries))) > 0) {
		for (ssize_t at = 0; r == 0 && at < size;) {
			const struct dirent64 *entry = (struct dirent64 *)(entries + at);

			if (entry->d_name[0] != '.')
				r = add_slave(stack, device, fd, entry->d_name);
			at += entry->d_reclen;
		}
	}
	return size < 0 ? -errno : r;
}

int device_stack_lies_on(struct device_stack *stack, dev_t upper, dev_t lower)
{
	size_t first = 0;
	int r;

	while (first < stack->count && stack->links[first].upper != upper)
		first++;
	r = first < stack->count ? 0 : look_up(stack, upper);
	if (r < 0) {
		stack->count = first;
		return r;
	}
	for (size_t i = first + 1; i < stack->count && stack->links[i].upper == upper; i++)
		if (lower == 0 || stack->links[i].lower == lower)
			return 1;
	return 0;
}
