#include "target/task/proc_scan.h"

#include <errno.h>

#include "base/cleanup.h"

/* /proc is listed this often in any case: a pid can be chosen, and the last one be made up. */
#define LISTING_USEC USEC_PER_SEC

void proc_scan_clear(struct proc_scan *scan)
{
	struct proc_scan_entry *entry = scan->by_pid;

	HASH_CLEAR(hh, scan->by_pid);
	while (entry)
		free(TAKE(entry, entry->hh.next));
	auto_closedir(&scan->dir);
	*scan = (struct proc_scan){ 0 };
}

void proc_scan_begin(struct proc_scan *scan)
{
	scan->to_check = scan->processes;
	scan->last_pid = proc_last_pid();
	/* A pid is given out before its process can be seen, so each is tried for a while. */
	scan->tried_pid = scan->settled_pid;
	scan->must_list = scan->read_all || scan->last_pid == 0 ||
	                  scan->last_pid < scan->listed_pid || scan->last_pid < scan->settled_pid ||
	                  scan->last_pid - scan->settled_pid > (pid_t)HASH_COUNT(scan->by_pid) ||
	                  boot_usec() - scan->listed_usec >= LISTING_USEC;
}

/* Call it before reading the `stat`, so that whatever that misses shows in the next reading. */
static bool has_run(struct proc_scan_entry *entry)
{
	const struct timespec before = entry->cpu_time;

	return !entry->clock || clock_gettime(entry->clock, &entry->cpu_time) < 0 ||
	       entry->cpu_time.tv_nsec != before.tv_nsec || entry->cpu_time.tv_sec != before.tv_sec;
}

static int check_next(struct proc_scan *scan)
{
	struct proc_scan_entry *entry = TAKE(scan->to_check, scan->to_check->next);
	const struct proc_stat *old = &entry->stat;
	struct proc_stat now;
	int r;

	entry->is_new = false;
	/* Where the leader is a zombie, the unseen exit of a thread may be the end. */
	entry->changed =
	        has_run(entry) || scan->read_all || (old->zombie && !proc_stat_has_ended(old));
	if (!entry->changed)
		return 0;
	r = proc_stat_read(old->tid, old->tid, &now);
	if (r < 0 && r != -ESRCH)
		return r;
	if (r == 0 && now.start == old->start) {
		entry->stat = now;
		return 0;
	}
	scan->must_list |= r == 0;
	DL_DELETE(scan->processes, entry);
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table
	HASH_DEL(scan->by_pid, entry);
	free(entry);
	return 0;
}

static int add_if_new(struct proc_scan *scan, pid_t pid)
{
	struct proc_scan_entry *entry;
	clockid_t clock = 0;
	int r;

	HASH_FIND(hh, scan->by_pid, &pid, sizeof(pid), entry);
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
		HASH_ADD(hh, scan->by_pid, stat.tid, sizeof(pid), entry);
	if (!HASH_ADDED(entry)) {
		free(entry);
		return r == -ESRCH ? 0 : r ?: -ENOMEM;
	}
	DL_APPEND(scan->newcomers, entry);
	return 0;
}

static int compare_births(const struct proc_scan_entry *left, const struct proc_scan_entry *right)
{
	return proc_birth_compare(proc_birth_of(&left->stat), proc_birth_of(&right->stat));
}

static int list_next(struct proc_scan *scan)
{
	pid_t pid;

	if (!scan->dir && !(scan->dir = opendir("/proc")))
		return -errno;
	pid = proc_next(scan->dir);
	if (pid != 0)
		return pid < 0 ? pid : add_if_new(scan, pid);
	closedir(TAKE_PTR(scan->dir));
	scan->must_list = false;
	scan->tried_pid = scan->last_pid;
	scan->settled_pid = TAKE(scan->listed_pid, scan->last_pid);
	scan->listed_usec = boot_usec();
	return 0;
}

int proc_scan_read(struct proc_scan *scan, struct slice slice)
{
	while (scan->to_check || scan->must_list || scan->tried_pid < scan->last_pid) {
		int r;

		if (scan->to_check)
			r = check_next(scan);
		else if (scan->must_list)
			r = list_next(scan);
		else
			r = add_if_new(scan, ++scan->tried_pid);
		if (r < 0 || slice_is_over(slice))
			return r;
	}
	DL_SORT(scan->newcomers, compare_births);
	DL_CONCAT(scan->processes, scan->newcomers);
	scan->newcomers = NULL;
	return 1;
}
