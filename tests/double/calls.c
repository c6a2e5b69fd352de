/*
 * Stands between a program and perf_event_open(). In place of a hardware event that a made-up PMU
 * admits, it opens a tracepoint that counts the workload's `occur` for that PMU and code. So fds,
 * groups, targets and times are the real kernel's, and a test decides every count.
 *
 * Groups never take turns here. The guest's emulated PMU covers that.
 */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "admission.h"

#define FD_LIMIT 4096

/* By fd. The id tells whether the fd still is that event. */
static struct opened {
	uint64_t id, leader_id;
	struct double_event event;
	bool reads_group, never_runs;
} opened[FD_LIMIT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

long __real_syscall(long number, long a, long b, long c, long d, long e);
long __wrap_syscall(long number, long a, long b, long c, long d, long e);
ssize_t __real_read(int fd, void *data, size_t size);
ssize_t __wrap_read(int fd, void *data, size_t size);
ssize_t __wrap___read_chk(int fd, void *data, size_t size, size_t room);

static uint64_t id_of(int fd)
{
	uint64_t id = 0;

	(void)ioctl(fd, PERF_EVENT_IOC_ID, &id);
	return id;
}

static void find_members(uint64_t leader_id, struct double_group *group)
{
	for (int fd = 0; leader_id && fd < FD_LIMIT; fd++)
		if (opened[fd].leader_id == leader_id && opened[fd].id == id_of(fd))
			group->events[group->count++] = opened[fd].event;
}

/* A task's event of one core type is bound to that CPU, which gives it the same times. */
static int open_tracepoint(struct perf_event_attr attr, const struct double_event *event, long pid,
                           int cpu, int leader, long flags)
{
	char filter[128];
	int fd;

	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = double_rules.tracepoint;
	attr.config1 = attr.config2 = 0;
	attr.exclude_user = attr.exclude_kernel = 0;
	fd = (int)__real_syscall(SYS_perf_event_open, (long)&attr, pid,
	                         cpu < 0 ? (int)event->pmu->cpu : cpu, leader, flags);
	if (fd < 0)
		return -errno;
	snprintf(filter, sizeof(filter), "fd == %" PRIu64 " && count == %" PRIu64,
	         double_rules.first_fd + event->pmu->type, event->code);
	if (fd >= FD_LIMIT || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0)
		__builtin_trap();
	return fd;
}

static int open_hardware(const struct perf_event_attr *attr, int pid, int cpu, int leader,
                         long flags)
{
	struct double_group group = { 0 };
	int fd;

	find_members(id_of(leader), &group);
	fd = admission_add(&group, attr, leader < 0, pid == -1, cpu);
	if (fd == 0)
		fd = open_tracepoint(*attr, &group.events[group.count - 1], pid, cpu, leader,
		                     flags);
	if (fd < 0)
		return fd;
	leader = leader < 0 ? fd : leader;
	opened[fd] = (struct opened){ id_of(fd), id_of(leader), group.events[group.count - 1],
		                      attr->read_format & PERF_FORMAT_GROUP };
	for (int i = 0; i < FD_LIMIT; i++)
		if (opened[i].leader_id == opened[fd].leader_id)
			opened[i].never_runs = !admission_can_run(&group);
	return fd;
}

/* On x86-64 and arm64, variable arguments come in the same registers as fixed ones. */
long __wrap_syscall(long number, long a, long b, long c, long d, long e)
{
	const struct perf_event_attr *attr = (void *)a; // NOLINT(performance-no-int-to-ptr)
	int fd;

	if (number != SYS_perf_event_open || !attr || !admission_find_pmu(attr))
		return __real_syscall(number, a, b, c, d, e);
	pthread_mutex_lock(&lock);
	fd = open_hardware(attr, (int)b, (int)c, (int)d, e);
	pthread_mutex_unlock(&lock);
	errno = fd < 0 ? -fd : errno;
	return fd < 0 ? -1 : fd;
}

/* A reading is a value and two times, or else a number, two times and that many values. */
static void amend(const struct opened *event, uint64_t *words)
{
	uint64_t *values = event->reads_group ? words + 3 : words;

	for (size_t i = event->reads_group ? words[0] : 1; i-- > 0;)
		values[i] = event->never_runs ? 0 : values[i] << event->event.pmu->shift;
	words[2] = event->never_runs ? 0 : words[2];
}

ssize_t __wrap_read(int fd, void *data, size_t size)
{
	ssize_t n = __real_read(fd, data, size);
	struct opened event;

	if (n < (ssize_t)(3 * sizeof(uint64_t)) || fd >= FD_LIMIT)
		return n;
	pthread_mutex_lock(&lock);
	event = opened[fd];
	pthread_mutex_unlock(&lock);
	if (event.id && event.id == id_of(fd))
		amend(&event, data);
	return n;
}

ssize_t __wrap___read_chk(int fd, void *data, size_t size, size_t room)
{
	return __wrap_read(fd, data, size < room ? size : room);
}
