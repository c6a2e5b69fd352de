#include "target/open_request.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "target/task/proc.h"
#include "target/watch_kind.h"

int open_request_new(struct watch *watch, const struct target *target, struct open_request **ret)
{
	AUTO(open_request) request = calloc(1, sizeof(*request));
	int r = 0;

	if (!request)
		return -ENOMEM;
	request->id = target->id;
	if (watch->kind->fill_request)
		r = watch->kind->fill_request(watch, (struct target *)target, request);
	if (r == 0)
		*ret = TAKE_PTR(request);
	return r;
}

void open_request_free(struct open_request *request)
{
	if (!request)
		return;
	free(request->path);
	free(request->processes);
	thread_map_clear(&request->excluded);
	free(request);
}

/* Adds the process's threads, and sorts its children into `to_list` and `excluded`. */
static int list_process(const struct open_request *request, pid_t pid, struct thread_map *threads,
                        struct thread_map *to_list, struct thread_map *excluded)
{
	AUTO_CLEAR(thread_map) own = { 0 }, children = { 0 };
	int r = thread_map_add_process(&own, pid);

	if (r == 0 && request->with_children)
		r = proc_children(pid, &own, &children);
	if (r == 0)
		r = thread_map_add_all(threads, &own);
	for (size_t i = 0; r == 0 && i < children.count; i++) {
		pid_t child = children.tids[i];

		r = thread_map_add(thread_map_has(&request->excluded, child) ? excluded : to_list,
		                   child);
	}
	return r == -ESRCH ? 0 : r;
}

int open_request_list(const struct open_request *request, struct thread_map *threads,
                      struct thread_map *children)
{
	AUTO_CLEAR(thread_map) to_list = { 0 };
	struct proc_stat stat;
	int r = 0;

	if (request->id.kind == TARGET_THREAD) {
		r = proc_find_thread(request->id.pid, request->id.tid, request->id.number, &stat);
		return r < 0 ? r : thread_map_add(threads, request->id.tid);
	}
	for (size_t i = 0; r == 0 && i < request->n_processes; i++) {
		const struct target_id *id = &request->processes[i];

		r = proc_find_process(id->pid, id->number, &stat)
		            ?: thread_map_add(&to_list, id->pid);
		if (r == -ESRCH)
			r = 0;
	}
	while (r == 0 && to_list.count > 0) {
		pid_t pid = to_list.tids[--to_list.count];

		if (thread_map_has(threads, pid))
			continue;
		r = proc_stat_read(pid, pid, &stat);
		if (r == -ESRCH)
			r = 0;
		else if (r == 0 && !proc_stat_has_ended(&stat))
			r = list_process(request, pid, threads, &to_list, children);
	}
	return r == 0 && threads->count == 0 ? -ESRCH : r;
}

int open_request_open_cgroup(const struct open_request *request)
{
	AUTO_CLOSE int fd = open(request->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return errno == ENODEV ? -ENOENT : -errno;
	return status.st_ino == request->id.number ? TAKE_FD(fd) : -ENOENT;
}

static bool file_starts_with(int dir_fd, const char *name, const char *expected)
{
	AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	size_t length = strlen(expected);
	char text[32];

	return fd >= 0 && read(fd, text, sizeof(text)) >= (ssize_t)length &&
	       memcmp(text, expected, length) == 0;
}

bool open_request_cgroup_is_unused(int cgroup_fd)
{
	/* In this order: a task's time is booked late, but no later than when it leaves. */
	return file_starts_with(cgroup_fd, "cgroup.events", "populated 0\n") &&
	       file_starts_with(cgroup_fd, "cpu.stat", "usage_usec 0\n");
}
