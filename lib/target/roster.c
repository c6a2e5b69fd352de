#include "target/roster.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/array.h"
#include "target/proc.h"
#include "target/slice.h"

struct roster *roster_ref(struct roster *roster)
{
	roster->references++;
	return roster;
}

void roster_free(struct roster *roster)
{
	if (!roster || --roster->references > 0)
		return;
	free(roster->path);
	free(roster->processes);
	thread_map_clear(&roster->strangers);
	free(roster);
}

int roster_add_process(struct roster *roster, pid_t pid, uint64_t start)
{
	if (ARRAY_RESERVE(roster->processes, roster->capacity, roster->n_processes + 1) < 0)
		return -ENOMEM;
	roster->processes[roster->n_processes++] = (struct roster_process){ pid, start };
	return 0;
}

struct listing {
	const struct roster *roster;
	struct thread_map *threads;
	struct thread_map *children;
	/* The processes that are covered, and those of them that are still to be listed. */
	struct thread_map covered;
	struct thread_map waiting;
};

static void listing_clear(struct listing *listing)
{
	thread_map_clear(&listing->covered);
	thread_map_clear(&listing->waiting);
}

static int listing_cover(struct listing *listing, pid_t pid)
{
	int r = thread_map_add(&listing->covered, pid);

	return r < 0 ? r : thread_map_add(&listing->waiting, pid);
}

static bool is_unheard_heir(const struct roster *roster, pid_t pid)
{
	struct proc_stat stat;

	return roster->unheard_usec > 0 && !thread_map_has(&roster->strangers, pid) &&
	       proc_stat_read(pid, pid, &stat) == 0 && !proc_stat_has_ended(&stat) &&
	       proc_birth(stat.start).latest_usec >= roster->unheard_usec;
}

static int list_process(struct listing *listing, pid_t pid)
{
	AUTO_CLEAR(thread_map) threads = { 0 }, children = { 0 };
	int r = thread_map_add_process(&threads, pid);

	if (r == 0 && listing->roster->with_children)
		r = proc_children(pid, &threads, &children);
	if (r == 0)
		r = thread_map_add_all(listing->threads, &threads);
	for (size_t i = 0; r == 0 && i < children.count; i++) {
		pid_t child = children.tids[i];

		if (thread_map_has(&listing->covered, child))
			continue;
		r = is_unheard_heir(listing->roster, child)
		            ? listing_cover(listing, child)
		            : thread_map_add(listing->children, child);
	}
	return r == -ESRCH ? 0 : r;
}

int roster_list(const struct roster *roster, struct thread_map *threads,
                struct thread_map *children)
{
	AUTO_CLEAR(listing)
	listing = { .roster = roster, .threads = threads, .children = children };
	struct proc_stat stat;
	int r = 0;

	if (roster->id.kind == TARGET_THREAD) {
		r = proc_find_thread(roster->id.pid, roster->id.tid, roster->id.number, &stat);
		return r < 0 ? r : thread_map_add(threads, roster->id.tid);
	}
	((struct roster *)roster)->listed_usec = boot_usec();
	for (size_t i = 0; r == 0 && i < roster->n_processes; i++) {
		const struct roster_process *process = &roster->processes[i];

		r = proc_find_process(process->pid, process->start, &stat);
		if (r == 0)
			r = listing_cover(&listing, process->pid);
		else if (r == -ESRCH)
			r = 0;
	}
	while (r == 0 && listing.waiting.count > 0)
		r = list_process(&listing, listing.waiting.tids[--listing.waiting.count]);
	return r == 0 && threads->count == 0 ? -ESRCH : r;
}

int roster_open_cgroup(const struct roster *roster)
{
	AUTO_CLOSE int fd = open(roster->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return errno == ENODEV ? -ENOENT : -errno;
	return status.st_ino == roster->id.number ? TAKE_FD(fd) : -ENOENT;
}
