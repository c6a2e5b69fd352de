/* What one task can do by itself. */
#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_WRITE (1 << 20)
#define PAGES_AT_ONCE 4096

static volatile uint64_t store_target;

void workload_function(void);

__attribute__((noinline, used)) void workload_function(void)
{
	__asm__ volatile("nop");
}

uint64_t do_getppid(char **words)
{
	for (uint64_t n = number(words[0]); n > 0; n--)
		syscall(SYS_getppid);
	return 0;
}

uint64_t do_faults(char **words)
{
	size_t page = (size_t)getpagesize();

	for (uint64_t left = number(words[0]); left > 0;) {
		size_t n = left < PAGES_AT_ONCE ? left : PAGES_AT_ONCE;
		char *memory = mmap(NULL, n * page, PROT_READ | PROT_WRITE,
		                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (memory == MAP_FAILED)
			die("mmap");
		/* This fails only where there are no huge pages to refuse. */
		madvise(memory, n * page, MADV_NOHUGEPAGE);
		for (size_t i = 0; i < n; i++)
			*(volatile char *)(memory + i * page) = 1;
		munmap(memory, n * page);
		left -= n;
	}
	return 0;
}

uint64_t do_writes(char **words)
{
	static char data[MAX_WRITE];
	uint64_t size = number(words[1]);
	int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

	errno = EFBIG;
	if (fd < 0 || size > MAX_WRITE)
		die("writes");
	for (uint64_t n = number(words[0]); n > 0; n--)
		if (write(fd, data, size) < 0)
			die("write");
	close(fd);
	return 0;
}

/* A write to an fd that cannot exist. Its tracepoint sees the arguments all the same. */
uint64_t do_occur(char **words)
{
	uint64_t fd = number(words[1]), code = number(words[2]);

	for (uint64_t n = number(words[0]); n > 0; n--)
		if (syscall(SYS_write, fd, NULL, code) != -1 || errno != EBADF)
			die("occur");
	return 0;
}

/* Hardly any program makes this call, so a test may hide its tracepoint from the whole machine. */
uint64_t do_rr_intervals(char **words)
{
	pid_t pid = (pid_t)number(words[1]);
	struct timespec interval;

	for (uint64_t n = number(words[0]); n > 0; n--)
		if (sched_rr_get_interval(pid, &interval) < 0)
			die("sched_rr_get_interval");
	return 0;
}

uint64_t do_address(char **words)
{
	(void)words;
	return (uintptr_t)&store_target;
}

uint64_t do_stores(char **words)
{
	for (uint64_t n = number(words[0]); n > 0; n--)
		store_target = n;
	return 0;
}

uint64_t do_calls(char **words)
{
	for (uint64_t n = number(words[0]); n > 0; n--)
		workload_function();
	return 0;
}

uint64_t do_loop(char **words)
{
	uint64_t n = number(words[0]);

	if (n == 0)
		return 0;
#if defined(__x86_64__)
	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(n) : : "cc");
#elif defined(__aarch64__)
	__asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(n) : : "cc");
#else
	errno = ENOSYS;
	die("loop");
#endif
	return 0;
}

uint64_t do_pin(char **words)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(number(words[0]), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		die("pin");
	return 0;
}

uint64_t do_name(char **words)
{
	char name[16] = "";

	for (size_t i = 0; i < sizeof(name) - 1 && 2 * i + 1 < strlen(words[0]); i++)
		name[i] = (char)strtoul((char[]){ words[0][2 * i], words[0][2 * i + 1], '\0' },
		                        NULL, 16);
	if (prctl(PR_SET_NAME, name) < 0)
		die("name");
	return 0;
}

uint64_t do_renames(char **words)
{
	for (uint64_t i = 0, n = number(words[0]); i < n; i++)
		if (prctl(PR_SET_NAME, words[1 + i % 2]) < 0)
			die("renames");
	return 0;
}

uint64_t do_join(char **words)
{
	int fd = open(words[0], O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, "0", 1) < 0)
		die(words[0]);
	close(fd);
	return 0;
}

uint64_t do_sleep(char **words)
{
	uint64_t began = now_nsec(CLOCK_MONOTONIC);

	usleep((useconds_t)number(words[0]));
	return now_nsec(CLOCK_MONOTONIC) - began;
}

/* On absolute deadlines, so that the bursts stay in step with anything of the same period. */
uint64_t do_bursts(char **words)
{
	uint64_t period_nsec = number(words[1]) * 1000;
	struct timespec next;

	clock_gettime(CLOCK_MONOTONIC, &next);
	for (uint64_t n = number(words[0]); n > 0; n--) {
		uint64_t nsec = (uint64_t)next.tv_nsec + period_nsec;

		next.tv_sec += (time_t)(nsec / 1000000000);
		next.tv_nsec = (long)(nsec % 1000000000);
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
		command_run(words + 2);
	}
	return 0;
}

uint64_t do_exec(char **words)
{
	execv(words[0], words);
	die(words[0]);
}

uint64_t do_exit(char **words)
{
	_exit((int)number(words[0]));
}

/*
 * Takes the page faults of cold code and data now, without running any command: counters on the
 * whole machine or on a cgroup are often open before the workload starts.
 */
void actions_warm_up(void)
{
	if (mlockall(MCL_CURRENT) < 0)
		die("mlockall");
	munlockall();
}
