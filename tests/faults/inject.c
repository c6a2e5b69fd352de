/*
 * Linked into a copy of the daemon, this stands between it and each call that acquires something.
 * The test shares a page with it, named by $COUNTERD_FAULTS, to count such calls and to make one
 * fail. It can also step the daemon's wall clock, and slow or fill its disk.
 */
#include <dirent.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* Only the calls of one kind are counted at a time. */
enum kind {
	/* Those of the daemon's own code, libevent and jansson. */
	OWN_CALLS,
	SQLITE_ALLOCATIONS,
	SQLITE_OPENS,
	/* After one of SQLite's writes has failed, the rest do too, as on a full disk. */
	DISK_WRITES,
};

struct control {
	/* The call that brings this to 0 fails, and leaves its name. */
	_Atomic int64_t countdown;
	_Atomic int64_t n_calls;
	char failed[32];
	_Atomic int64_t clock_step_usec;
	_Atomic int64_t sync_delay_usec;
	_Atomic int64_t kind;
};

static struct control *control;
static _Thread_local bool is_parsing;

static bool fails(enum kind kind, const char *name)
{
	if (!control || control->kind != kind || is_parsing)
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
		return fails(OWN_CALLS, #name) ? failure : __real_##name arguments;                \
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

/* It fails as a whole. When one of its allocations does, jansson drops a byte and goes on. */
__typeof__(json_loadb) __real_json_loadb, __wrap_json_loadb;
json_t *__wrap_json_loadb(const char *text, size_t size, size_t flags, json_error_t *problem)
{
	json_t *json;

	if (fails(OWN_CALLS, "json_loadb")) {
		if (problem)
			*problem = (json_error_t){ .text = "out of memory" };
		return NULL;
	}
	is_parsing = true;
	json = __real_json_loadb(text, size, flags, problem);
	is_parsing = false;
	return json;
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

static sqlite3_mem_methods real_memory;

static void *allocate_for_sqlite(int size)
{
	return fails(SQLITE_ALLOCATIONS, "sqlite3_malloc") ? NULL : real_memory.xMalloc(size);
}

static void *reallocate_for_sqlite(void *old, int size)
{
	return fails(SQLITE_ALLOCATIONS, "sqlite3_realloc") ? NULL
	                                                    : real_memory.xRealloc(old, size);
}

static int open_for_sqlite(const char *path, int flags, int mode)
{
	return fails(SQLITE_OPENS, "open") ? -1 : __real_open64(path, flags, (mode_t)mode);
}

static ssize_t write_for_sqlite(int fd, const void *data, size_t size, off_t offset)
{
	if (fails(DISK_WRITES, "pwrite") || (control->kind == DISK_WRITES && control->failed[0])) {
		errno = ENOSPC;
		return -1;
	}
	return pwrite(fd, data, size, offset);
}

static void wrap_sqlite(void)
{
	sqlite3_mem_methods memory;
	sqlite3_vfs *vfs;

	sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
	memory = real_memory;
	memory.xMalloc = allocate_for_sqlite;
	memory.xRealloc = reallocate_for_sqlite;
	if (sqlite3_config(SQLITE_CONFIG_MALLOC, &memory) != SQLITE_OK)
		abort();
	vfs = sqlite3_vfs_find(NULL);
	vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)open_for_sqlite);
	vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)write_for_sqlite);
	vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)write_for_sqlite);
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
	wrap_sqlite();
}
