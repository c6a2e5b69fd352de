/*
 * Linked into a copy of the daemon, this stands between it and each call that acquires something.
 * The test shares a page with it, named by $COUNTERD_FAULTS, to count such calls and to make one
 * fail. It can also step the daemon's wall clock, and slow its disk.
 */
#include <dirent.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

struct control {
	/* The call that brings this to 0 fails, and leaves its name. */
	_Atomic int64_t countdown;
	_Atomic int64_t n_calls;
	char failed[32];
	_Atomic int64_t clock_step_usec;
	_Atomic int64_t sync_delay_usec;
};

static struct control *control;

static bool fails(const char *name)
{
	if (!control)
		return false;
	control->n_calls++;
	if (--control->countdown != 0)
		return false;
	snprintf(control->failed, sizeof(control->failed), "%s", name);
	errno = ENOMEM;
	return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists
#define WRAP(type, name, failure, parameters, arguments)                                           \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return fails(#name) ? failure : __real_##name arguments;                           \
	}
// NOLINTEND(bugprone-macro-parentheses)

/* clang-format off */
WRAP(void *, malloc, NULL, (size_t a), (a))
WRAP(void *, calloc, NULL, (size_t a, size_t b), (a, b))
WRAP(void *, realloc, NULL, (void *a, size_t b), (a, b))
WRAP(void *, reallocarray, NULL, (void *a, size_t b, size_t c), (a, b, c))
WRAP(char *, strdup, NULL, (const char *a), (a))
WRAP(char *, strndup, NULL, (const char *a, size_t b), (a, b))
WRAP(int, vasprintf, -1, (char **a, const char *b, va_list c), (a, b, c))
WRAP(DIR *, opendir, NULL, (const char *a), (a))
WRAP(FILE *, fopen64, NULL, (const char *a, const char *b), (a, b))
WRAP(int, socket, -1, (int a, int b, int c), (a, b, c))
WRAP(int, socketpair, -1, (int a, int b, int c, int *d), (a, b, c, d))
WRAP(int, eventfd, -1, (unsigned a, int b), (a, b))
WRAP(int, timerfd_create, -1, (int a, int b), (a, b))
WRAP(int, inotify_init1, -1, (int a), (a))
WRAP(int, inotify_add_watch, -1, (int a, const char *b, uint32_t c), (a, b, c))
WRAP(int, memfd_create, -1, (const char *a, unsigned b), (a, b))
WRAP(int, ftruncate64, -1, (int a, off_t b), (a, b))
WRAP(void *, mmap64, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
WRAP(ssize_t, sendmsg, -1, (int a, const struct msghdr *b, int c), (a, b, c))
WRAP(int, pthread_create, ENOMEM, (pthread_t *a, void *b, void *(*c)(void *), void *d), (a, b, c, d))

/* On x86-64 and arm64, the variable arguments of these come in the same registers as fixed ones. */
WRAP(int, open64, -1, (const char *a, int b, mode_t c), (a, b, c))
WRAP(int, openat64, -1, (int a, const char *b, int c, mode_t d), (a, b, c, d))
WRAP(int, fcntl64, -1, (int a, int b, long c), (a, b, c))
WRAP(int, ioctl, -1, (int a, unsigned long b, void *c), (a, b, c))
WRAP(long, syscall, -1, (long a, long b, long c, long d, long e, long f), (a, b, c, d, e, f))
/* clang-format on */

int __wrap_asprintf(char **ret, const char *format, ...);
int __wrap_asprintf(char **ret, const char *format, ...)
{
	va_list arguments;
	int r;

	va_start(arguments, format);
	r = __wrap_vasprintf(ret, format, arguments);
	va_end(arguments);
	return r;
}

int __real_clock_gettime(clockid_t clock, struct timespec *ret);
int __wrap_clock_gettime(clockid_t clock, struct timespec *ret);
int __wrap_clock_gettime(clockid_t clock, struct timespec *ret)
{
	int r = __real_clock_gettime(clock, ret);

	if (control && clock == CLOCK_REALTIME)
		ret->tv_sec += control->clock_step_usec / 1000000;
	return r;
}

/* --wrap does not reach SQLite's calls. */
__attribute__((visibility("default"))) int fdatasync(int fildes)
{
	if (control)
		usleep((useconds_t)control->sync_delay_usec);
	return fsync(fildes);
}

__attribute__((constructor)) static void attach(void)
{
	int fd = open(getenv("COUNTERD_FAULTS") ?: "", O_RDWR | O_CLOEXEC);
	void *page = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		abort();
	close(fd);
	control = page;
	json_set_alloc_funcs(__wrap_malloc, free);
	event_set_mem_functions(__wrap_malloc, __wrap_realloc, free);
}
