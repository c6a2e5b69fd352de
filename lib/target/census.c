#include "target/census.h"

#include <errno.h>

#include "base/cleanup.h"

/* More pids than a machine hands out in a clock tick, and fewer than it has. */
#define PID_LEAP 16384

/* /proc is listed this often in any case: a pid can be chosen, and the last one be made up. */
#define LISTING_USEC USEC_PER_SEC

void census_clear(struct census *census)
{
	struct census_entry *entry = census->by_pid;

	HASH_CLEAR(hh, census->by_pid);
	while (entry)
		free(TAKE(entry, entry->hh.next));
	auto_closedir(&census->dir);
	*census = (struct census){ 0 };
}

void census_begin(struct census *census)
{
	census->to_check = census->processes;
	census->last_pid = proc_last_pid();
	/* A pid is given out before its process can be seen, so each is tried for a while. */
	census->tried_pid = census->settled_pid;
	census->must_list =
	        census->last_pid == 0 || census->last_pid < census->listed_pid ||
	        census->last_pid < census->settled_pid ||
	        census->last_pid - census->settled_pid > (pid_t)HASH_COUNT(census->by_pid) ||
	        boot_usec() - census->listed_usec >= LISTING_USEC;
}

/* Call it before reading the `stat`, so that whatever that misses shows in the next reading. */
static bool has_run(struct census_entry *entry)
{
	const struct timespec before = entry->cpu_time;

	return !entry->clock || clock_gettime(entry->clock, &entry->cpu_time) < 0 ||
	       entry->cpu_time.tv_nsec != before.tv_nsec || entry->cpu_time.tv_sec != before.tv_sec;
}

static bool shows_exec(const struct proc_stat *old, const struct proc_stat *now)
{
	if (old->stack && now->stack)
		return old->stack != now->stack;
	/* An exec ends every other thread, which a change of name does not. */
	return old->forked != now->forked ||
	       (now->threads < old->threads && strcmp(old->name, now->name) != 0);
}

static int check_next(struct census *census)
{
	struct census_entry *entry = TAKE(census->to_check, census->to_check->next);
	const struct proc_stat *old = &entry->stat;
	struct proc_stat now;
	int r;

	entry->is_new = entry->execed_with_threads = false;
	/* Where the leader is a zombie, the unseen exit of a thread may be the end. */
	entry->changed = has_run(entry) || (old->zombie && !proc_stat_has_ended(old));
	if (!entry->changed)
		return 0;
	r = proc_stat_read(old->tid, old->tid, &now);
	if (r < 0 && r != -ESRCH)
		return r;
	if (r == 0 && now.start == old->start) {
		entry->execed_with_threads = old->threads > 1 && shows_exec(old, &now);
		entry->stat = now;
		return 0;
	}
	census->must_list |= r == 0;
	DL_DELETE(census->processes, entry);
	HASH_DEL(census->by_pid, entry);
	free(entry);
	return 0;
}

static int add_if_new(struct census *census, pid_t pid)
{
	struct census_entry *entry;
	clockid_t clock = 0;
	int r;

	HASH_FIND(hh, census->by_pid, &pid, sizeof(pid), entry);
	/* Only a process has such a clock; a thread has none. */
	if (entry || clock_getcpuclockid(pid, &clock) == ESRCH)
		return 0;
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	entry->is_new = entry->changed = true;
	entry->clock = clock;
	has_run(entry);
	r = proc_stat_read(pid, pid, &entry->stat);
	if (r == 0)
		HASH_ADD(hh, census->by_pid, stat.tid, sizeof(pid), entry);
	if (!HASH_ADDED(entry)) {
		free(entry);
		return r == -ESRCH ? 0 : r ?: -ENOMEM;
	}
	DL_APPEND(census->newcomers, entry);
	return 0;
}

static int compare_births(const struct census_entry *left, const struct census_entry *right)
{
	const struct proc_stat *a = &left->stat, *b = &right->stat;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	/* Within a tick pids rise, unless they have just wrapped around. */
	return abs(a->tid - b->tid) < PID_LEAP ? a->tid - b->tid : b->tid - a->tid;
}

static int list_next(struct census *census)
{
	pid_t pid;

	if (!census->dir && !(census->dir = opendir("/proc")))
		return -errno;
	pid = proc_next(census->dir);
	if (pid != 0)
		return pid < 0 ? pid : add_if_new(census, pid);
	closedir(TAKE_PTR(census->dir));
	census->must_list = false;
	census->tried_pid = census->last_pid;
	census->settled_pid = TAKE(census->listed_pid, census->last_pid);
	census->listed_usec = boot_usec();
	return 0;
}

int census_read(struct census *census, struct slice slice)
{
	while (census->to_check || census->must_list || census->tried_pid < census->last_pid) {
		int r;

		if (census->to_check)
			r = check_next(census);
		else if (census->must_list)
			r = list_next(census);
		else
			r = add_if_new(census, ++census->tried_pid);
		if (r < 0 || slice_is_over(slice))
			return r;
	}
	DL_SORT(census->newcomers, compare_births);
	DL_CONCAT(census->processes, census->newcomers);
	census->newcomers = NULL;
	return 1;
}
