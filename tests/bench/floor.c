/*
 * floor INTERVAL_USEC [TID...]
 *
 * The least that a tick can cost: a timerfd, one group read for each CPU or thread, and one write,
 * of a newline and as many bytes as were read.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static const uint64_t events[] = {
	PERF_COUNT_SW_PAGE_FAULTS,      PERF_COUNT_SW_CONTEXT_SWITCHES,
	PERF_COUNT_SW_CPU_MIGRATIONS,   PERF_COUNT_SW_PAGE_FAULTS_MIN,
	PERF_COUNT_SW_PAGE_FAULTS_MAJ,  PERF_COUNT_SW_ALIGNMENT_FAULTS,
	PERF_COUNT_SW_EMULATION_FAULTS, PERF_COUNT_SW_TASK_CLOCK,
};

#define N_EVENTS (sizeof(events) / sizeof(events[0]))

static int open_group(pid_t tid, int cpu)
{
	int leader = -1;

	for (size_t i = 0; i < N_EVENTS; i++) {
		struct perf_event_attr attr = {
			.type = PERF_TYPE_SOFTWARE,
			.size = sizeof(attr),
			.config = events[i],
			.disabled = leader < 0,
			.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED |
			               PERF_FORMAT_TOTAL_TIME_RUNNING,
		};
		int fd = (int)syscall(SYS_perf_event_open, &attr, tid, cpu, leader, 0);

		if (fd < 0)
			err(1, "perf_event_open");
		leader = leader < 0 ? fd : leader;
	}
	if (ioctl(leader, PERF_EVENT_IOC_ENABLE, 0) < 0)
		err(1, "enable");
	return leader;
}

int main(int argc, char **argv)
{
	long usec = argc > 1 ? strtol(argv[1], NULL, 10) : 10000;
	struct timespec period = { usec / 1000000, usec % 1000000 * 1000 };
	int count = argc > 2 ? argc - 2 : (int)sysconf(_SC_NPROCESSORS_ONLN);
	int timer = timerfd_create(CLOCK_MONOTONIC, 0), leaders[count];
	uint64_t reading[3 + N_EVENTS], expiries;
	size_t size = (argc > 2 ? 1 : (size_t)count) * sizeof(reading);
	char *line = calloc(1, size);

	if (!line || timerfd_settime(timer, 0, &(struct itimerspec){ period, period }, NULL) < 0)
		err(1, "cannot start");
	line[0] = '\n';
	for (int i = 0; i < count; i++)
		leaders[i] = argc > 2 ? open_group((pid_t)strtol(argv[2 + i], NULL, 10), -1)
		                      : open_group(-1, i);
	while (read(timer, &expiries, sizeof(expiries)) > 0) {
		for (int i = 0; i < count; i++)
			if (read(leaders[i], reading, sizeof(reading)) < 0)
				err(1, "read");
		if (write(STDOUT_FILENO, line, size) < 0)
			break;
	}
	return 0;
}
