/* Ways to keep a CPU busy. */
#include "workload.h"

#include <linux/bpf.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAP_VALUE_SIZE (1 << 20)

uint64_t now_nsec(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void dawdle(void)
{
	for (int i = 0; i < 100000; i++)
		__asm__ volatile("");
}

uint64_t do_burn(char **words)
{
	uint64_t end = now_nsec(CLOCK_THREAD_CPUTIME_ID) + number(words[0]) * 1000;

	while (now_nsec(CLOCK_THREAD_CPUTIME_ID) < end)
		dawdle();
	return 0;
}

uint64_t do_spin(char **words)
{
	struct pollfd input = { .fd = channel_current().in, .events = POLLIN };
	char byte;

	(void)words;
	channel_reply(0);
	while (poll(&input, 1, 0) == 0)
		dawdle();
	if (readv(input.fd, &(struct iovec){ &byte, 1 }, 1) < 0)
		die("spin");
	return 0;
}

/*
 * While the kernel copies a map's value, it skips the classic tracepoint programs of that CPU. A
 * large value makes that most of the time, so interrupts fall into it.
 */
uint64_t do_map_lookups(char **words)
{
	uint64_t end = now_nsec(CLOCK_THREAD_CPUTIME_ID) + number(words[0]) * 1000;
	void *value = malloc(MAP_VALUE_SIZE);
	union bpf_attr attr;
	uint32_t key = 0;
	int fd;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_ARRAY;
	attr.key_size = sizeof(key);
	attr.value_size = MAP_VALUE_SIZE;
	attr.max_entries = 1;
	fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));
	if (fd < 0 || !value)
		die("map-lookups");
	memset(&attr, 0, sizeof(attr));
	attr.map_fd = (uint32_t)fd;
	attr.key = (uintptr_t)&key;
	attr.value = (uintptr_t)value;
	while (now_nsec(CLOCK_THREAD_CPUTIME_ID) < end)
		if (syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &attr, sizeof(attr)) < 0)
			die("map-lookups");
	close(fd);
	free(value);
	return 0;
}
