/* Block I/O. */
#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_DEPTH 512
#define BLOCK 4096

static void run_batch(aio_context_t context, struct iocb *requests, long n)
{
	struct iocb *pointers[MAX_DEPTH];
	struct io_event results[MAX_DEPTH];

	for (long i = 0; i < n; i++)
		pointers[i] = &requests[i];
	if (syscall(SYS_io_submit, context, n, pointers) != n)
		die("io_submit");
	if (syscall(SYS_io_getevents, context, n, n, results, NULL) != n)
		die("io_getevents");
	errno = EIO;
	for (long i = 0; i < n; i++)
		if (results[i].res != (int64_t)requests[0].aio_nbytes)
			die("direct I/O");
}

/* The requests have gaps between them, so that the kernel cannot merge any. */
static uint64_t direct_io(char **words, uint16_t operation)
{
	uint64_t n = number(words[0]), size = number(words[1]), depth = number(words[2]);
	uint64_t offset = number(words[4]), began, elapsed;
	int fd = open(words[3], O_RDWR | O_DIRECT | O_CLOEXEC);
	char *data = aligned_alloc(BLOCK, size);
	struct iocb requests[MAX_DEPTH];
	aio_context_t context = 0;

	if (fd < 0 || !data || syscall(SYS_io_setup, depth, &context) < 0)
		die(words[3]);
	errno = EINVAL;
	if (depth > MAX_DEPTH)
		die("depth");
	memset(data, 1, size);
	began = now_nsec(CLOCK_MONOTONIC);
	while (n > 0) {
		long batch = 0;

		for (; n > 0 && (uint64_t)batch < depth; n--, offset += 2 * size)
			requests[batch++] = (struct iocb){ .aio_lio_opcode = operation,
				                           .aio_fildes = (uint32_t)fd,
				                           .aio_buf = (uintptr_t)data,
				                           .aio_nbytes = size,
				                           .aio_offset = (int64_t)offset };
		run_batch(context, requests, batch);
	}
	elapsed = now_nsec(CLOCK_MONOTONIC) - began;
	syscall(SYS_io_destroy, context);
	close(fd);
	free(data);
	return elapsed;
}

uint64_t do_disk_reads(char **words)
{
	return direct_io(words, IOCB_CMD_PREAD);
}

uint64_t do_disk_writes(char **words)
{
	return direct_io(words, IOCB_CMD_PWRITE);
}

uint64_t do_dirty(char **words)
{
	static const char data[BLOCK] = { 1 };
	int fd = open(words[1], O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		die(words[1]);
	for (uint64_t n = number(words[0]); n > 0; n--)
		if (write(fd, data, sizeof(data)) != (ssize_t)sizeof(data))
			die("dirty");
	close(fd);
	return 0;
}
