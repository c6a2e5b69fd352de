#include "target/task/fork_race.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "target/task/proc.h"

#define PERIOD_NSEC 250000
#define RING_LIMIT 64

/* A thread that has not been seen outside a fork or clone since the open. */
struct busy_thread {
	pid_t tid;
	/* Of a clock that records each task it makes, and a sample when it interrupts user mode. */
	int fd;
	struct perf_event_mmap_page *ring;
	/* Without a ring: the tasks that there were at first, of those that it could have made. */
	struct thread_map tasks;
};

struct fork_race {
	bool with_children;
	size_t n_threads;
	struct busy_thread threads[];
};

static bool may_be_forking(pid_t tid)
{
	struct proc_stat stat;
	int r = proc_stat_read(tid, tid, &stat);

	return r == 0 ? stat.busy : r != -ESRCH;
}

/* The smallest that takes samples: a header and one page. */
static size_t ring_size(void)
{
	return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static bool open_ring(struct busy_thread *thread)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
		                        .type = PERF_TYPE_SOFTWARE,
		                        .config = PERF_COUNT_SW_TASK_CLOCK,
		                        .sample_period = PERIOD_NSEC,
		                        .task = 1,
		                        .exclude_kernel = 1,
		                        .exclude_hv = 1 };
	AUTO_CLOSE int fd =
	        (int)syscall(SYS_perf_event_open, &attr, thread->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	/* A writable ring is never overwritten, so its first record stays. */
	void *ring = fd < 0 ? MAP_FAILED
	                    : mmap(NULL, ring_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		return false;
	thread->ring = ring;
	thread->fd = TAKE_FD(fd);
	return true;
}

static int list_tasks(const struct fork_race *race, pid_t tid, struct thread_map *tasks)
{
	const struct thread_map self = { .tids = &tid, .count = 1 };
	pid_t pid = 0;
	int r = proc_process_of(tid, &pid) ?: thread_map_add_process(tasks, pid);

	return r == 0 && race->with_children ? proc_children(pid, &self, tasks) : r;
}

int fork_race_new(const struct thread_map *threads, bool with_children, struct fork_race **ret)
{
	AUTO(fork_race) race = malloc(sizeof(*race) + threads->count * sizeof(*race->threads));
	pid_t self = gettid();

	if (!race)
		return -ENOMEM;
	*race = (struct fork_race){ .with_children = with_children };
	for (size_t i = 0; i < threads->count; i++) {
		struct busy_thread *thread = &race->threads[race->n_threads];

		if (threads->tids[i] == self || !may_be_forking(threads->tids[i]))
			continue;
		*thread = (struct busy_thread){ .tid = threads->tids[i], .fd = -1 };
		/* Should the listing fail, the next will seem to have new tasks, which is safe. */
		if (++race->n_threads > RING_LIMIT || !open_ring(thread))
			if (list_tasks(race, thread->tid, &thread->tasks) == -ESRCH)
				thread_map_clear(&race->threads[--race->n_threads].tasks);
	}
	*ret = TAKE_PTR(race);
	return 0;
}

static void remove_thread(struct fork_race *race, struct busy_thread *thread)
{
	if (thread->ring)
		munmap(thread->ring, ring_size());
	auto_close(&thread->fd);
	thread_map_clear(&thread->tasks);
	*thread = race->threads[--race->n_threads];
}

void fork_race_free(struct fork_race *race)
{
	while (race && race->n_threads > 0)
		remove_thread(race, race->threads);
	free(race);
}

static enum fork_race_verdict check_ring(const struct fork_race *race,
                                         const struct perf_event_mmap_page *ring, bool busy)
{
	const struct {
		struct perf_event_header header;
		uint32_t pid, parent_pid, tid, parent_tid;
	} *first = (const void *)((const char *)ring + ring->data_offset);

	if (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) == 0)
		return busy ? FORK_RACE_UNDECIDED : FORK_RACE_NONE;
	return first->header.type == PERF_RECORD_FORK &&
	                       (race->with_children || first->pid != first->tid)
	               ? FORK_RACE_POSSIBLE
	               : FORK_RACE_NONE;
}

static enum fork_race_verdict check_thread(const struct fork_race *race,
                                           const struct busy_thread *thread)
{
	AUTO_CLEAR(thread_map) tasks = { 0 };
	/* First, so that what it made before it fell asleep is seen. */
	bool busy = may_be_forking(thread->tid);

	if (thread->ring)
		return check_ring(race, thread->ring, busy);
	if (busy)
		return FORK_RACE_UNDECIDED;
	return list_tasks(race, thread->tid, &tasks) == 0 &&
	                       thread_map_covers(&thread->tasks, &tasks)
	               ? FORK_RACE_NONE
	               : FORK_RACE_POSSIBLE;
}

enum fork_race_verdict fork_race_check(struct fork_race *race)
{
	for (size_t i = race->n_threads; i-- > 0;) {
		enum fork_race_verdict verdict = check_thread(race, &race->threads[i]);

		if (verdict == FORK_RACE_POSSIBLE)
			return verdict;
		if (verdict == FORK_RACE_NONE)
			remove_thread(race, &race->threads[i]);
	}
	return race->n_threads > 0 ? FORK_RACE_UNDECIDED : FORK_RACE_NONE;
}
