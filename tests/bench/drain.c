/*
 * drain DELIMITER FD...
 *
 * Reads the sockets as fast as they fill. For each byte on standard input, it prints how many times
 * the byte numbered DELIMITER has come on all of them together.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define BATCH 128

static char data[1 << 20];

static void watch(int epoll, int fd)
{
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }) < 0)
		err(1, "epoll_ctl");
}

static unsigned long count_in(size_t size, int delimiter)
{
	unsigned long count = 0;

	for (const char *p = data; (p = memchr(p, delimiter, size - (size_t)(p - data))); p++)
		count++;
	return count;
}

int main(int argc, char **argv)
{
	int epoll = epoll_create1(0), delimiter = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
	struct epoll_event ready[BATCH];
	unsigned long count = 0;

	watch(epoll, STDIN_FILENO);
	for (int i = 2; i < argc; i++)
		watch(epoll, (int)strtol(argv[i], NULL, 10));
	for (int n; (n = epoll_wait(epoll, ready, BATCH, -1)) > 0;) {
		for (int i = 0; i < n; i++) {
			ssize_t size = read(ready[i].data.fd, data, sizeof(data));

			if (size <= 0)
				return 0;
			if (ready[i].data.fd == STDIN_FILENO)
				dprintf(STDOUT_FILENO, "%lu\n", count);
			else
				count += count_in((size_t)size, delimiter);
		}
	}
	return 1;
}
