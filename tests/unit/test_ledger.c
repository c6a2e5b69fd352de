/* The BPF programs on the real kernel, with rows for cgroups. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "support/ledgers.h"
#include "target/cgroup/cgroup_mount.h"

static char root[PATH_MAX];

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

static int claim(struct ledger *ledger, uint64_t key)
{
	int row = ledger_claim(ledger, key);

	assert_true(row >= 0);
	return row;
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

static const char *make_root(void)
{
	AUTO_FREE char *mount = NULL;

	if (cgroup_mount_find(&mount, NULL) == 0)
		snprintf(root, sizeof(root), "%s/counterd-test-XXXXXX", mount);
	return mount && mkdtemp(root) ? NULL : "needs a writable cgroup2 mount";
}

static int setup(void **state)
{
	ledgers_setup(state);
	lack = lack ?: make_root();
	return 0;
}

static int remove_cgroups(UNUSED void **state)
{
	static const char *const names[] = { "a/b/unwatched", "a/b", "a", "c" };

	for (size_t i = 0; !lack && i < ARRAY_SIZE(names); i++)
		rmdir(path_of(names[i], ""));
	return 0;
}

static int teardown(void **state)
{
	ledgers_teardown(state);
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
	};

	return cmocka_run_group_tests(tests, setup, teardown);
}
