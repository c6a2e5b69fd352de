#include "target/task/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

#define PF_FORKNOEXEC 0x40
#define CHILDREN_LIMIT (64 << 20)
#define SUGGEST_LIMIT 10000

/* More pids than a machine hands out in a clock tick, and fewer than it has. */
#define PID_LEAP 16384

/* As numbered in proc(5). */
enum {
	FIELD_STATE = 3,
	FIELD_PARENT = 4,
	FIELD_FLAGS = 9,
	FIELD_THREADS = 20,
	FIELD_START = 22,
};

/* The start of a file, with a NUL behind it, in one read and with no allocation. */
static ssize_t read_path(const char *path, void *data, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t n = fd < 0 ? -1 : read(fd, data, size - 1);

	if (n < 0)
		return errno == ENOENT ? -ESRCH : -errno;
	((char *)data)[n] = '\0';
	return n;
}

static ssize_t read_start(pid_t pid, pid_t tid, const char *file, void *data, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, file);
	return read_path(path, data, size);
}

int proc_birth_compare(struct proc_birth a, struct proc_birth b)
{
	if (a.start != b.start)
		return a.start < b.start ? -1 : 1;
	/* Within a tick pids rise, unless they have just wrapped around. */
	return !a.pid || !b.pid || abs(a.pid - b.pid) < PID_LEAP ? a.pid - b.pid : b.pid - a.pid;
}

bool proc_copy_name(char to[16], const char *name)
{
	bool changed = strncmp(to, name, 15) != 0;

	snprintf(to, 16, "%.15s", name);
	return changed;
}

int proc_stat_read(pid_t pid, pid_t tid, struct proc_stat *ret)
{
	uint64_t fields[FIELD_START + 1];
	char text[1024], *name, *rest, state;
	/* Not /proc/PID/stat, which sums over every thread. */
	ssize_t n = read_start(pid, tid, "stat", text, sizeof(text));

	/* With hidepid, a task that may not be looked at is as good as absent. */
	if (n < 0)
		return n == -EPERM || n == -EACCES ? -ESRCH : (int)n;
	/* The name may hold anything, parentheses too. */
	name = strchr(text, '(');
	rest = strrchr(text, ')');
	if (!name || !rest || strlen(rest) < 4)
		return -ESRCH;
	*rest = '\0';
	state = rest[2];
	rest += 3;
	for (size_t i = FIELD_STATE + 1; i < ARRAY_SIZE(fields); i++)
		fields[i] = strtoull(rest, &rest, 10);
	*ret = (struct proc_stat){
		.tid = tid,
		.parent = (pid_t)fields[FIELD_PARENT],
		.threads = (unsigned)fields[FIELD_THREADS],
		.start = fields[FIELD_START],
		.zombie = state == 'Z' || state == 'X',
		.busy = state == 'R' || state == 'D',
		.forked = fields[FIELD_FLAGS] & PF_FORKNOEXEC,
	};
	snprintf(ret->name, sizeof(ret->name), "%s", name + 1);
	return 0;
}

int proc_find_process(pid_t pid, uint64_t start, struct proc_stat *ret)
{
	int r = proc_stat_read(pid, pid, ret);

	return r == 0 && (ret->start != start || proc_stat_has_ended(ret)) ? -ESRCH : r;
}

int proc_find_thread(pid_t pid, pid_t tid, uint64_t start, struct proc_stat *ret)
{
	int r = proc_stat_read(pid, tid, ret);

	return r == 0 && (ret->start != start || ret->zombie) ? -ESRCH : r;
}

pid_t proc_next(DIR *dir)
{
	for (;;) {
		const struct dirent *entry;
		uint64_t pid;

		errno = 0;
		entry = readdir(dir);
		if (!entry)
			return -errno;
		if (number_parse(entry->d_name, 10, &pid) == 0)
			return (pid_t)pid;
	}
}

pid_t proc_last_pid(void)
{
	/* As in "0.20 0.18 0.12 1/80 11206". */
	char text[128], *last = NULL;

	if (read_path("/proc/loadavg", text, sizeof(text)) > 0)
		last = strrchr(text, ' ');
	return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

int proc_process_of(pid_t tid, pid_t *ret)
{
	/* The kernel escapes newlines in the name. */
	static const char label[] = "\nTgid:";
	char text[1024], *line;
	ssize_t n = read_start(tid, tid, "status", text, sizeof(text));

	if (n < 0)
		return (int)n;
	line = strstr(text, label);
	if (!line)
		return -ESRCH;
	*ret = (pid_t)strtol(line + strlen(label), NULL, 10);
	return 0;
}

bool proc_has_thread_from_before(pid_t pid, uint64_t usec)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	struct proc_stat stat;
	char path[32];
	pid_t tid;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	dir = opendir(path);
	if (!dir)
		return false;
	/* They are listed oldest first. */
	while ((tid = proc_next(dir)) == pid)
		continue;
	return tid > 0 && proc_stat_read(pid, tid, &stat) == 0 &&
	       stat.start < usec / (USEC_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* For a kernel built without CONFIG_PROC_CHILDREN. */
static int search_children(pid_t pid, struct thread_map *children)
{
	AUTO_CLOSEDIR DIR *dir = opendir("/proc");
	pid_t other;

	if (!dir)
		return -errno;
	while ((other = proc_next(dir)) > 0) {
		struct proc_stat stat = { 0 };
		int r = proc_stat_read(other, other, &stat);

		if (r == 0 && stat.parent == pid)
			r = thread_map_add(children, other);
		if (r < 0 && r != -ESRCH)
			return r;
	}
	return other;
}

int proc_children(pid_t pid, const struct thread_map *threads, struct thread_map *children)
{
	AUTO_CLEAR(buffer) text = { 0 };

	if (access("/proc/thread-self/children", F_OK) < 0)
		return search_children(pid, children);
	for (size_t i = 0; i < threads->count; i++) {
		char path[64], *next;
		int r;

		snprintf(path, sizeof(path), "/proc/%d/task/%d/children", pid, threads->tids[i]);
		buffer_reset(&text);
		r = file_read(AT_FDCWD, path, CHILDREN_LIMIT, &text);
		if (r == -ENOENT || r == -ESRCH)
			continue;
		if (r < 0)
			return r;
		next = text.data;
		for (long child; (child = strtol(next, &next, 10)) > 0;)
			if (thread_map_add(children, (pid_t)child) < 0)
				return -ENOMEM;
	}
	return 0;
}

bool proc_update_cgroup(pid_t pid, pid_t tid, char **cgroup)
{
	/* The line of cgroup2 is the last, and has the number 0. */
	char text[2 * PATH_MAX] = "\n", *path, *end, *valid = NULL;
	ssize_t n = read_start(pid, tid, "cgroup", text + 1, sizeof(text) - 1);

	path = n > 0 ? strstr(text, "\n0::/") : NULL;
	end = path ? strchr(path + 1, '\n') : NULL;
	if (!end)
		return false;
	*end = '\0';
	path += strlen("\n0::/");
	/* Such a path leads out of our cgroup namespace. */
	if (strcmp(path, "..") != 0 && strncmp(path, "../", 3) != 0)
		valid = text_dup_valid(*path ? path : ".");
	if (valid && *cgroup ? strcmp(valid, *cgroup) == 0 : valid == *cgroup) {
		free(valid);
		return false;
	}
	free(TAKE(*cgroup, valid));
	return true;
}

void proc_suggest(struct suggestion *suggestion)
{
	AUTO_CLOSEDIR DIR *dir = opendir("/proc");
	struct proc_stat stat;
	pid_t pid;

	for (size_t n = 0; dir && n < SUGGEST_LIMIT && (pid = proc_next(dir)) > 0; n++)
		if (proc_stat_read(pid, pid, &stat) == 0)
			suggestion_offer(suggestion, stat.name);
}

int proc_read_listed_process(pid_t pid, struct proc_stat *ret, struct error *error)
{
	pid_t owner = pid;
	int r = proc_process_of(pid, &owner) ?: proc_stat_read(pid, pid, ret);

	if (r == -ESRCH)
		return error_set(
		        error, r,
		        "there is no process %d; to follow one by name, use \"process\" in a "
		        "config, or stat --process",
		        pid);
	if (r < 0)
		return error_set(error, r, "cannot read /proc/%d: %s", pid, strerror(-r));
	if (owner != pid)
		return error_set(error, -ESRCH,
		                 "%d is a thread of process %d; use \"tid = %d\" or \"pid = %d\"",
		                 pid, owner, pid, owner);
	return proc_stat_has_ended(ret) ? error_set(error, -ESRCH, "process %d has exited", pid)
	                                : 0;
}

int proc_read_listed_thread(pid_t tid, pid_t *ret_pid, struct proc_stat *ret, struct error *error)
{
	int r = proc_process_of(tid, ret_pid) ?: proc_stat_read(*ret_pid, tid, ret);

	if (r == -ESRCH || (r == 0 && ret->zombie))
		return error_set(error, -ESRCH, "there is no thread %d; \"ps -eT\" lists them",
		                 tid);
	return r < 0 ? error_set(error, r, "cannot read /proc/%d: %s", tid, strerror(-r)) : 0;
}
