/* System calls whose tracepoints get fields of the test's choice, and that change nothing. */
#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The fd must not exist, so a test can use it as a tag that no other process has. */
uint64_t do_seeks(char **words)
{
	uint64_t fd = number(words[1]), offset = number(words[2]), step = number(words[3]);
	uint64_t whence = number(words[4]);

	for (uint64_t n = number(words[0]); n > 0; n--, offset += step)
		if (syscall(SYS_lseek, fd, offset, whence) != -1 || errno != EBADF)
			die("seeks");
	return 0;
}

/* fallocate() has lseek()'s `fd` and `offset`, so it can end what `seeks` began. */
uint64_t do_allocates(char **words)
{
	uint64_t fd = number(words[1]), offset = number(words[2]), step = number(words[3]);

	for (uint64_t n = number(words[0]); n > 0; n--, offset += step)
		if (syscall(SYS_fallocate, fd, 0L, offset, 1L) != -1 || errno != EBADF)
			die("allocates");
	return 0;
}

uint64_t do_accesses(char **words)
{
	for (uint64_t n = number(words[0]); n > 0; n--)
		syscall(SYS_faccessat, AT_FDCWD, words[1], F_OK);
	return 0;
}

/* The path is what the file holds, in a page that the call is the first to touch. */
uint64_t do_cold_accesses(char **words)
{
	int fd = open(words[1], O_RDONLY | O_CLOEXEC);

	for (uint64_t n = number(words[0]); n > 0; n--) {
		void *path = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);

		if (path == MAP_FAILED)
			die(words[1]);
		syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
		munmap(path, 1);
	}
	close(fd);
	return 0;
}

uint64_t do_signals(char **words)
{
	pid_t pid = (pid_t)number(words[1]);
	int signal = (int)number(words[2]);

	errno = EINVAL;
	for (uint64_t n = number(words[0]); n > 0; n--)
		if (pid <= 0 || kill(pid, signal) < 0)
			die("signals");
	return 0;
}

/* As a 32-bit program would. A kernel that runs none answers with SIGSEGV. */
uint64_t do_getppid32(char **words)
{
#if defined(__x86_64__)
	for (uint64_t n = number(words[0]); n > 0; n--) {
		long call = 64;

		__asm__ volatile("int $0x80" : "+a"(call) : : "r8", "r9", "r10", "r11", "memory");
	}
	return 0;
#else
	errno = ENOSYS;
	die(words[0]);
#endif
}
