/* The BPF programs on the real kernel, counting getppid() calls on every CPU. */
#include "support/test.h"

#include "build-config.h"

#if HAVE_BPF

#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <mntent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "counter/cpu_map.h"
#include "engine/bpf/growth.h"

#define TRACEFS "/sys/kernel/tracing"

/* Why the tests cannot run, or NULL. */
static const char *lack;
static struct cpu_map *online;
static int *event_fds;
static char root[PATH_MAX];

static void call_getppid(long n)
{
	while (n-- > 0)
		syscall(SYS_getppid);
}

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		abort();
}

static const char *path_of(const char *cgroup, const char *file)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%s", root, cgroup, file);
	return path;
}

static uint64_t make_cgroup(const char *name)
{
	struct stat status;

	assert_ok(mkdir(path_of(name, ""), 0755));
	assert_ok(stat(path_of(name, ""), &status));
	return status.st_ino;
}

static void move(pid_t pid, const char *cgroup)
{
	AUTO_CLOSE int fd = open(path_of(cgroup, "cgroup.procs"), O_WRONLY | O_CLOEXEC);

	if (dprintf(fd, "%d", pid) < 0)
		abort();
}

/* Returns 0 in the child, which ends with _exit(). */
static pid_t start_child(void)
{
	pid_t pid = fork();

	assert_true(pid >= 0);
	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

static void reap(pid_t pid)
{
	int status;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
}

/* A process that makes n calls on each CPU, and exits. */
static void run_in(const char *cgroup, long n)
{
	pid_t pid = start_child();

	if (pid == 0) {
		move(0, cgroup);
		for (size_t i = 0; i < online->count; i++) {
			pin(online->cpus[i]);
			call_getppid(n);
		}
		_exit(0);
	}
	reap(pid);
}

static void grow(struct ledger *ledger, size_t n_rows, unsigned n_planes)
{
	AUTO(growth) growth = NULL;

	assert_ok(growth_new(ledger, n_rows, n_planes, &growth));
	assert_ok(growth_run(growth));
	assert_ok(growth_apply(growth, ledger));
}

static int add_event(struct ledger *ledger, uint64_t tag, enum ledger_word_kind kind)
{
	int word = ledger_place(ledger, tag, kind);

	assert_true(word >= 0);
	for (size_t i = 0; i < online->count; i++) {
		assert_int_equal(ledger_plug(ledger, word, online->cpus[i], event_fds[i], i), 1);
		ledger_activate(ledger, online->cpus[i]);
	}
	ledger_sync(ledger);
	return word;
}

/* With the calls in word 0. */
static struct ledger *open_ledger(enum ledger_mode mode, size_t n_rows)
{
	struct ledger *ledger;
	struct error error;

	if (lack)
		skip_because(lack);
	if (ledger_new(mode, online->cpus[online->count - 1] + 1, &ledger, &error) < 0)
		fail_msg("%s", error.message);
	grow(ledger, n_rows, 2);
	assert_int_equal(add_event(ledger, 1, LEDGER_WORD_COUNT), 0);
	return ledger;
}

static int claim(struct ledger *ledger, uint64_t key)
{
	int row = ledger_claim(ledger, key);

	assert_true(row >= 0);
	return row;
}

static uint64_t sum(struct ledger *ledger, int row, unsigned word)
{
	ledger_flush(ledger);
	assert_true(ledger_reach(ledger, row));
	return *ledger_sum(ledger, row, word);
}

static void test_cgroups_cover_their_descendants(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 512);
	int outer = claim(ledger, make_cgroup("a")), inner = claim(ledger, make_cgroup("a/b"));
	int other = claim(ledger, make_cgroup("c"));

	make_cgroup("a/b/unwatched");
	run_in("a", 1);
	run_in("a/b", 20);
	run_in("a/b/unwatched", 300);
	run_in("", 4000);
	assert_int_equal(sum(ledger, outer, 0), 321 * online->count);
	assert_int_equal(sum(ledger, inner, 0), 320 * online->count);
	assert_int_equal(sum(ledger, other, 0), 0);
}

static void test_a_new_cgroup_counts_before_it_is_claimed(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 512);
	uint64_t id = make_cgroup("a");

	run_in("a", 77);
	assert_int_equal(sum(ledger, claim(ledger, id), 0), 77 * online->count);
}

static void test_unclaimed_cgroups_are_bounded(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, LEDGER_UNCLAIMED + 1);

	for (int i = 0; i < 2 * LEDGER_UNCLAIMED; i++) {
		make_cgroup("a");
		assert_ok(rmdir(path_of("a", "")));
	}
	assert_int_equal(ledger->control->n_unclaimed, LEDGER_UNCLAIMED);
	claim(ledger, make_cgroup("a"));
	assert_int_equal(ledger_claim(ledger, make_cgroup("c")), -ENOSPC);
}

static void test_by_cpu_counts_nested_cgroups_once(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUP_CPUS, 512);

	claim(ledger, make_cgroup("a"));
	claim(ledger, make_cgroup("a/b"));
	for (size_t i = 0; i < online->count; i++)
		claim(ledger, LEDGER_CPU_KEY(online->cpus[i]));
	run_in("a/b", 55);
	run_in("", 1000);
	for (size_t i = 0; i < online->count; i++)
		assert_int_equal(sum(ledger, claim(ledger, LEDGER_CPU_KEY(online->cpus[i])), 0),
		                 55);
}

static void test_a_task_that_moves_itself(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 512);
	int from = claim(ledger, make_cgroup("a")), to = claim(ledger, make_cgroup("c"));
	pid_t pid = start_child();

	if (pid == 0) {
		for (int i = 0; i < 20; i++) {
			move(0, "a");
			call_getppid(1000);
			move(0, "c");
			call_getppid(10);
		}
		_exit(0);
	}
	reap(pid);
	assert_int_equal(sum(ledger, from, 0), 20 * 1000);
	assert_int_equal(sum(ledger, to, 0), 20 * 10);
}

/* The child never sleeps, and so is most likely on its CPU at each move. */
static void test_a_task_that_is_moved_while_it_runs(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 512);
	int from = claim(ledger, make_cgroup("a")), to = claim(ledger, make_cgroup("c"));
	volatile long *order =
	        mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t pid = start_child();

	if (pid == 0) {
		pin(online->cpus[online->count - 1]);
		for (long n; (n = *order) >= 0;)
			if (n > 0) {
				call_getppid(n);
				*order = 0;
			}
		_exit(0);
	}
	for (int i = 0; i < 40; i++) {
		move(pid, i % 2 ? "c" : "a");
		for (*order = i % 2 ? 10 : 1000; *order != 0;)
			usleep(100);
	}
	*order = -1;
	reap(pid);
	munmap((void *)order, sizeof(long));
	assert_int_equal(sum(ledger, from, 0), 20 * 1000);
	assert_int_equal(sum(ledger, to, 0), 20 * 10);
}

static void test_growth_moves_no_sum(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUP_CPUS, 1);
	int first = claim(ledger, LEDGER_CPU_KEY(online->cpus[0])), word;
	uint64_t id = make_cgroup("a");

	assert_int_equal(ledger_claim(ledger, id), -ENOSPC);
	grow(ledger, 1000, 2);
	assert_int_equal(LEDGER_ROW_BLOCK(claim(ledger, id)), 1);
	run_in("a", 5);

	add_event(ledger, 2, LEDGER_WORD_TIMED);
	add_event(ledger, 3, LEDGER_WORD_TIMED);
	assert_int_equal(ledger_place(ledger, 4, LEDGER_WORD_TIMED), -ENOSPC);
	grow(ledger, 0, 3);
	word = add_event(ledger, 4, LEDGER_WORD_TIMED);
	assert_int_equal(word, 7);
	run_in("a", 60);
	assert_int_equal(sum(ledger, first, 0), 65);
	assert_int_equal(sum(ledger, first, word), 60);
	assert_int_equal(sum(ledger, first, word + 1) > 0, ledger->control->options.has_times);
	assert_int_equal(sum(ledger, first, word + 2), 0);
}

static void test_words_and_rows_start_again_at_zero(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 512);
	uint64_t id = make_cgroup("a");
	int row = claim(ledger, id);

	run_in("a", 5);
	ledger_unplace(ledger, 0);
	assert_int_equal(ledger_find_word(ledger, 1), -ENOENT);
	run_in("a", 100);
	assert_int_equal(add_event(ledger, 2, LEDGER_WORD_COUNT), 0);
	run_in("a", 7);
	assert_int_equal(sum(ledger, row, 0), 7 * online->count);

	ledger_drop(ledger, row);
	ledger_release(ledger, row);
	run_in("a", 100);
	row = claim(ledger, id);
	run_in("a", 3);
	assert_int_equal(sum(ledger, row, 0), 3 * online->count);
}

static void test_it_counts_with_only_its_fds_left(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 512);
	AUTO_CLEAR(fdbag) lent = { 0 };
	AUTO_CLEAR(fdbag) stored = { .owning = true };
	uint64_t token = ledger->token, id = make_cgroup("a");

	claim(ledger, id);
	run_in("a", 1);
	ledger_lend_fds(ledger, &lent);
	assert_int_equal(lent.count, ledger_n_fds(ledger));
	for (size_t i = 0; i < lent.count; i++)
		fdbag_add(&stored, lent.entries[i].token, dup(lent.entries[i].fd));
	ledger_free(TAKE_PTR(ledger));

	run_in("a", 20);
	assert_int_equal(ledger_adopt(~token, &stored, &ledger), -ENOENT);
	assert_ok(ledger_adopt(token, &stored, &ledger));
	ledger_start(ledger);
	assert_int_equal(ledger_find_word(ledger, 1), 0);
	run_in("a", 300);
	assert_int_equal(sum(ledger, claim(ledger, id), 0), 321 * online->count);
}

static void test_another_version_is_refused(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 1);
	AUTO(ledger) adopted = NULL;
	AUTO_CLEAR(fdbag) lent = { 0 };

	ledger->control->abi++;
	ledger_lend_fds(ledger, &lent);
	assert_int_equal(ledger_adopt(ledger->token, &lent, &adopted), -ESTALE);
}

/* A task's last switch may come a moment after it has been reaped. */
static int ended_row(struct ledger *ledger, pid_t pid, bool leader)
{
	for (int tries = 0; tries < 10000; tries++, usleep(1000))
		for (int row = ledger_next(ledger, -1); row >= 0; row = ledger_next(ledger, row)) {
			const volatile struct ledger_header *header = ledger_header(ledger, row);

			if (header->state == LEDGER_ROW_LIVE && header->pid == pid &&
			    header->ended && leader == (header->tid == 0 || header->tid == pid))
				return row;
		}
	fail_msg("no row of process %d has ended", pid);
	return -1;
}

static void *thread_main(UNUSED void *argument)
{
	prctl(PR_SET_NAME, "second");
	call_getppid(200);
	return NULL;
}

static pid_t run_two_threads(long n)
{
	pid_t pid = start_child();
	pthread_t thread;

	if (pid == 0) {
		prctl(PR_SET_NAME, "first");
		call_getppid(n);
		_exit(pthread_create(&thread, NULL, thread_main, NULL)
		              ?: pthread_join(thread, NULL));
	}
	reap(pid);
	return pid;
}

static void assert_task(struct ledger *ledger, int row, const char *name, uint64_t calls)
{
	assert_string_equal((const char *)ledger_header(ledger, row)->name, name);
	assert_int_equal(sum(ledger, row, 0), calls);
}

static void test_brief_processes(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_PROCESSES, 50000);
	pid_t pids[20];

	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		pids[i] = run_two_threads((long)i);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		assert_task(ledger, ended_row(ledger, pids[i], true), "first", 200 + i);
	assert_int_equal(ledger_take_omitted(ledger), 0);
	assert_true(ledger->blocks[0].n_mapped < 50000);
}

static void test_brief_threads(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_THREADS, 50000);
	pid_t pid = run_two_threads(13);

	assert_task(ledger, ended_row(ledger, pid, true), "first", 13);
	assert_task(ledger, ended_row(ledger, pid, false), "second", 200);
}

static void *exec_main(UNUSED void *argument)
{
	call_getppid(9);
	execlp("true", "true", NULL);
	_exit(1);
}

static void test_a_thread_that_execs_ends_its_row(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_THREADS, 50000);
	pid_t pid = start_child();
	pthread_t thread;

	if (pid == 0)
		_exit(pthread_create(&thread, NULL, exec_main, NULL) ?: pause());
	reap(pid);
	assert_int_equal(sum(ledger, ended_row(ledger, pid, false), 0), 9);
}

static void test_tasks_without_a_row_are_counted(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_PROCESSES, 1);

	for (int i = 0; i < 30; i++)
		run_two_threads(0);
	assert_true(ledger_take_omitted(ledger) >= 30);
}

static const char *open_events(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr) };
	int64_t id;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return "needs root";
	if ((mount("tracefs", TRACEFS, "tracefs", 0, NULL) < 0 && errno != EBUSY) ||
	    file_read_int(&id, TRACEFS "/events/syscalls/sys_enter_getppid/id") < 0)
		return "needs system call tracepoints";
	attr.config = id;
	for (size_t i = 0; i < online->count; i++) {
		event_fds[i] = (int)syscall(SYS_perf_event_open, &attr, -1, online->cpus[i], -1,
		                            PERF_FLAG_FD_CLOEXEC);
		if (event_fds[i] < 0)
			return "needs to count system-wide";
	}
	return NULL;
}

static const char *make_root(void)
{
	AUTO_FCLOSE FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;

	while ((entry = getmntent(mounts)) && strcmp(entry->mnt_type, "cgroup2") != 0)
		continue;
	if (entry)
		snprintf(root, sizeof(root), "%s/counterd-test-XXXXXX", entry->mnt_dir);
	return entry && mkdtemp(root) ? NULL : "needs a writable cgroup2 mount";
}

static int set_up(UNUSED void **state)
{
	assert_ok(cpu_map_read("/sys", "online", &online));
	event_fds = calloc(online->count, sizeof(*event_fds));
	lack = open_events() ?: make_root();
	return 0;
}

static int remove_cgroups(UNUSED void **state)
{
	static const char *const names[] = { "a/b/unwatched", "a/b", "a", "c" };

	for (size_t i = 0; !lack && i < ARRAY_SIZE(names); i++)
		rmdir(path_of(names[i], ""));
	return 0;
}

static int tear_down(UNUSED void **state)
{
	cpu_map_free(online);
	free(event_fds);
	return lack ? 0 : rmdir(root);
}

#define TEST(function) cmocka_unit_test_teardown(function, remove_cgroups)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_cgroups_cover_their_descendants),
		TEST(test_a_new_cgroup_counts_before_it_is_claimed),
		TEST(test_unclaimed_cgroups_are_bounded),
		TEST(test_by_cpu_counts_nested_cgroups_once),
		TEST(test_a_task_that_moves_itself),
		TEST(test_a_task_that_is_moved_while_it_runs),
		TEST(test_growth_moves_no_sum),
		TEST(test_words_and_rows_start_again_at_zero),
		TEST(test_it_counts_with_only_its_fds_left),
		TEST(test_another_version_is_refused),
		TEST(test_brief_processes),
		TEST(test_brief_threads),
		TEST(test_a_thread_that_execs_ends_its_row),
		TEST(test_tasks_without_a_row_are_counted),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}

#else

int main(void)
{
	print_message("skipped: built without BPF\n");
	return 77;
}

#endif
