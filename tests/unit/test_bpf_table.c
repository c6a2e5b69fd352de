/* The BPF programs' tables on the real kernel, without the core that runs them in the daemon. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/bpf/accounts.h"
#include "engine/bpf/growth.h"
#include "engine/bpf/listing.h"
#include "engine/bpf/words.h"
#include "support/test.h"
#include "target/cgroup/cgroup_mount.h"

/* Made-up cgroups have ids from here on. */
#define ROOT (UINT64_C(1) << 40)

static struct bpf_table *table;
static struct accounts accounts;
/* A real cgroup of the test's own, or "". */
static char top[PATH_MAX / 2];
/* Where add_hits() counts. */
static int cpu;
/* A child that keeps a CPU busy, or 0; and the CPUs that this process had before it. */
static pid_t spinner;
static cpu_set_t allowed;

static void grow_tables(const size_t n_slots[TABLE_COUNT], unsigned n_planes)
{
	AUTO(growth) growth = NULL;

	assert_ok(growth_new(table, n_slots, n_planes, &growth));
	assert_ok(growth_run(growth));
	assert_ok(growth_apply(growth, table));
	memcpy(table->control->n_blocks, table->n_blocks, sizeof(table->n_blocks));
}

static void grow(size_t n_cgroups, unsigned n_planes)
{
	grow_tables((const size_t[TABLE_COUNT]){ [TABLE_CGROUPS] = n_cgroups }, n_planes);
}

static void grow_tasks(size_t n_tasks)
{
	grow_tables((const size_t[TABLE_COUNT]){ [TABLE_TASKS] = n_tasks }, 1);
}

static void load(void)
{
	static struct error error;
	int r = bpf_table_new(&table, &error);

	if (r == -EPERM || r == -ENOSYS || (r < 0 && access("/sys/kernel/btf/vmlinux", R_OK) < 0))
		skip_because(error.message);
	if (r < 0)
		fail_msg("%s", error.message);
	assert_ok(accounts_init(&accounts, table));
	cpu = sched_getcpu();
}

/* A table that does not hear of the machine's cgroups, so that its slots can be counted exactly. */
static void load_detached(size_t n_slots)
{
	load();
	close(TAKE_FD(table->fds[LINK_MKDIR]));
	close(TAKE_FD(table->fds[LINK_MOVE]));
	grow(n_slots, 1);
	table->control->n_losses[TABLE_CGROUPS] = 0;
	assert_ok(accounts_set_root(&accounts, ROOT));
	assert_ok(accounts_update(&accounts));
}

static int remove_one(const char *path, UNUSED const struct stat *status, int type,
                      UNUSED struct FTW *walk)
{
	return type == FTW_DP ? rmdir(path) : 0;
}

static int teardown(UNUSED void **state)
{
	int r;

	if (spinner > 0) {
		kill(spinner, SIGKILL);
		waitpid(TAKE(spinner, 0), NULL, 0);
		sched_setaffinity(0, sizeof(allowed), &allowed);
	}
	r = *top ? nftw(top, remove_one, 16, FTW_DEPTH) : 0;
	*top = '\0';
	accounts_clear(&accounts);
	bpf_table_free(TAKE_PTR(table));
	return r;
}

/* Made-up cgroup n is named "n", and is a child of n / 2. 0 is the root. */
static int add_cgroup(unsigned n)
{
	char name[16];

	snprintf(name, sizeof(name), "%u", n);
	return bpf_command(table->fds[PROGRAM_EDIT], COMMAND_ADD_CGROUP, ROOT + n,
	                   n > 0 ? ROOT + n / 2 : 0, name);
}

static void end_account(uint64_t key)
{
	assert_ok(bpf_command(table->fds[PROGRAM_EDIT], COMMAND_END, key, 0, NULL));
}

static struct account *find_cgroup(uint64_t id)
{
	struct account *account;

	assert_ok(accounts_update(&accounts));
	account = accounts_find_cgroup(&accounts, id);
	assert_non_null(account);
	return account;
}

static void free_ended(void)
{
	assert_ok(accounts_update(&accounts));
	accounts_reap(&accounts);
	assert_false(accounts_free_slots(&accounts));
}

static const char *below_top(const char *path)
{
	static char text[PATH_MAX];

	snprintf(text, sizeof(text), "%s/%s", top, path);
	return text;
}

static void make_top(void)
{
	AUTO_FREE char *mount = NULL;

	if (geteuid() != 0 || cgroup_mount_find(&mount, NULL) < 0)
		skip_because("needs root and cgroup2");
	snprintf(top, sizeof(top), "%s/counterd-unit-XXXXXX", mount);
	assert_non_null(mkdtemp(top));
}

static uint64_t make_cgroup(const char *path)
{
	struct stat status;

	assert_ok(mkdir(below_top(path), 0755));
	assert_ok(stat(below_top(path), &status));
	return status.st_ino;
}

static void cgroups_get_accounts_with_their_paths(UNUSED void **state)
{
	uint64_t old, unlisted, inner, again;
	struct account *account;
	char longest[NAME_MAX + 1] = "";
	struct stat status;

	make_top();
	old = make_cgroup("old");
	unlisted = make_cgroup("unlisted");
	load();
	/* Other programs may be making cgroups too. */
	grow(1 << 15, 1);
	assert_ok(stat(top, &status));
	assert_ok(accounts_set_root(&accounts, status.st_ino));

	/* The ancestors of a new cgroup get accounts with it. */
	inner = make_cgroup("old/new \xff");
	account = find_cgroup(inner);
	assert_string_equal(account->path, "old/new \xff");
	assert_ptr_equal(account->cgroup, find_cgroup(old));
	assert_string_equal(account->cgroup->cgroup->path, ".");
	assert_null(account->cgroup->cgroup->cgroup->path);
	memset(longest, 'x', NAME_MAX);
	assert_string_equal(find_cgroup(make_cgroup(longest))->path, longest);

	assert_null(accounts_find_cgroup(&accounts, unlisted));
	assert_ok(listing_add_cgroups(table->fds[PROGRAM_EDIT], top));
	assert_string_equal(find_cgroup(unlisted)->path, "unlisted");
	assert_ptr_equal(find_cgroup(inner), account);

	assert_ok(rmdir(below_top("old/new \xff")));
	again = make_cgroup("old/new \xff");
	assert_ptr_not_equal(find_cgroup(again), account);
	assert_string_equal(find_cgroup(again)->path, account->path);
	assert_true(account->ended);
	assert_false(find_cgroup(again)->ended);
	assert_null(accounts_find_cgroup(&accounts, inner));
}

static void a_full_table_counts_each_loss(UNUSED void **state)
{
	load_detached(4);
	for (unsigned n = 0; n < 4; n++)
		assert_ok(add_cgroup(n));
	/* It has an account already. */
	assert_ok(add_cgroup(3));
	assert_int_equal(table->control->n_losses[TABLE_CGROUPS], 0);

	assert_int_equal(add_cgroup(4), -ENOSPC);
	assert_int_equal(add_cgroup(5), -ENOSPC);
	assert_int_equal(table->control->n_losses[TABLE_CGROUPS], 2);
	assert_int_equal(table->control->n_losses[TABLE_TASKS], 0);

	grow(4, 1);
	assert_ok(add_cgroup(5));
	assert_string_equal(find_cgroup(ROOT + 5)->path, "1/2/5");
	assert_int_equal(ID_SLOT(find_cgroup(ROOT + 5)->id), SLOT(1, 0));
	assert_int_equal(accounts.count[TABLE_CGROUPS], 5);
	assert_int_equal(table->control->n_losses[TABLE_CGROUPS], 2);
}

#define MANY 5000

/* Every seventh of the leaves. */
static bool is_removed(unsigned n)
{
	return n > MANY / 2 && n % 7 == 0;
}

static void assert_many_are_listed(void)
{
	unsigned n = 0;

	assert_ok(accounts_update(&accounts));
	for (const struct account *account = accounts.list; account; account = account->next, n++) {
		assert_int_equal(account->key, ROOT + n);
		assert_int_equal(account->serial, n + 1);
		assert_int_equal(account->ended, is_removed(n));
		assert_int_equal(account->cgroup ? account->cgroup->key : 0,
		                 n > 0 ? ROOT + n / 2 : 0);
	}
	assert_int_equal(n, MANY);
	assert_string_equal(find_cgroup(ROOT + 4999)->path,
	                    "1/2/4/9/19/39/78/156/312/624/1249/2499/4999");
}

static void neither_a_full_ring_nor_a_restart_loses_an_account(UNUSED void **state)
{
	load_detached(1000);
	grow(MANY - 1000, 1);
	for (unsigned n = 0; n < MANY; n++)
		assert_ok(add_cgroup(n));
	for (unsigned n = 0; n < MANY; n++)
		if (is_removed(n))
			end_account(ROOT + n);
	assert_true(table->control->ring_overflowed);
	assert_many_are_listed();
	assert_false(table->control->ring_overflowed);
	assert_int_equal(table->control->n_losses[TABLE_CGROUPS], 0);

	accounts_clear(&accounts);
	assert_ok(accounts_init(&accounts, table));
	assert_ok(accounts_set_root(&accounts, ROOT));
	assert_many_are_listed();
}

/* Has a word count what add_hits() adds, and returns the account that it is charged to. */
static struct account *plug(unsigned word)
{
	struct account *account;

	table->control->charges_cpus = true;
	words_assign(table, word, WORD_HITS, 1);
	words_assign_hits(table, word);
	assert_int_equal(words_plug(table, word, cpu, -1, 1), 1);
	bpf_table_flush_all(table);
	assert_ok(accounts_update(&accounts));
	DL_FOREACH (accounts.list, account)
		if (account->kind == ACCOUNT_CPU && accounts_header(&accounts, account)->cpu == cpu)
			return account;
	fail_msg("CPU %d has no account", cpu);
	abort();
}

/* As a tracepoint's program would. */
static void add_hits(unsigned word, uint64_t count)
{
	table->cpus[cpu].hits[table->control->hit_indexes[word]] += count;
	bpf_table_flush_cpu(table, cpu);
}

static void growth_keeps_the_sums(UNUSED void **state)
{
	const unsigned far = 2 * CELL_WORDS + 1;
	int slot;

	load_detached(4096);
	slot = ID_SLOT(plug(3)->id);
	add_hits(3, 1000);
	assert_int_equal(bpf_table_sum(table, slot, 3), 1000);

	grow(16, 1);
	add_hits(3, 200);
	assert_int_equal(bpf_table_sum(table, slot, 3), 1200);

	grow(0, 3);
	assert_int_equal(ID_SLOT(plug(far)->id), slot);
	add_hits(3, 30);
	add_hits(far, 7);

	/* A slot this far on makes the daemon map the block anew. */
	assert_ok(bpf_table_map(table, SLOT(0, 4095)));
	for (unsigned word = 0; word < 3 * CELL_WORDS; word++)
		assert_int_equal(bpf_table_sum(table, slot, word), word == 3     ? 1230
		                                                   : word == far ? 7
		                                                                 : 0);
	assert_int_equal(table->capacity[TABLE_CGROUPS], 4096 + 16);
}

static void a_freed_slot_comes_back_zeroed_with_a_new_id(UNUSED void **state)
{
	struct account *account;
	uint64_t old_id;

	load_detached(4096);
	grow(0, 2);
	plug(0);
	account = account_hold(plug(CELL_WORDS));
	old_id = account->id;
	add_hits(0, 5);
	add_hits(CELL_WORDS, 6);
	table->control->charges_cpus = false;
	end_account(account->key);

	/* Its holder can still read it. */
	free_ended();
	assert_true(account->ended);
	assert_int_equal(bpf_table_sum(table, ID_SLOT(old_id), 0), 5);
	assert_int_equal(bpf_table_sum(table, ID_SLOT(old_id), CELL_WORDS), 6);

	account_release(&accounts, account);
	free_ended();
	assert_ok(add_cgroup(0));
	add_hits(0, 100);
	account = find_cgroup(ROOT);
	assert_int_equal(account->id, old_id + (UINT64_C(1) << 32));
	assert_null(accounts_find(&accounts, old_id));
	assert_false(account->ended);
	for (unsigned word = 0; word < 2 * CELL_WORDS; word++)
		assert_int_equal(bpf_table_sum(table, ID_SLOT(account->id), word), 0);
}

static void follow_tasks(size_t n_slots)
{
	load();
	grow(4096, 1);
	grow_tasks(n_slots);
	table->control->detail[TABLE_TASKS] = DETAIL_WHOLE;
	prctl(PR_SET_NAME, "before");
}

/* This process must have just one account that has not ended. */
static volatile struct account_header *own_header(void)
{
	volatile struct account_header *found = NULL;
	const struct account *account;

	assert_ok(accounts_update(&accounts));
	DL_FOREACH (accounts.list, account) {
		volatile struct account_header *header = accounts_header(&accounts, account);

		if (account->kind == ACCOUNT_PROCESS && !account->ended && header->pid == getpid())
			assert_null(TAKE(found, header));
	}
	assert_non_null(found);
	return found;
}

static void assert_name_after_a_listing(const char *name)
{
	assert_ok(listing_add_tasks(table->fds[LINK_LIST]));
	assert_string_equal((const char *)own_header()->name, name);
}

static void a_listing_finds_a_rename_that_nobody_followed(UNUSED void **state)
{
	follow_tasks(8192);
	table->control->detail[TABLE_TASKS] = DETAIL_NONE;
	prctl(PR_SET_NAME, "after");
	table->control->detail[TABLE_TASKS] = DETAIL_WHOLE;
	assert_name_after_a_listing("after");
}

static void a_listing_mends_the_lost_rename_of_an_unwanted_process(UNUSED void **state)
{
	follow_tasks(8);
	for (int i = 0; i < 100; i++)
		prctl(PR_SET_NAME, i % 2 ? "before" : "other");
	assert_int_not_equal(table->control->n_losses[TABLE_TASKS], 0);
	own_header()->detail = DETAIL_NONE;
	prctl(PR_SET_NAME, "after");
	grow_tasks(8192);
	assert_name_after_a_listing("after");
}

#define RACING_RENAMES 20000

static void *rename_the_leader(void *fd)
{
	for (int i = 0; i < RACING_RENAMES && write(*(int *)fd, "x", 1) == 1; i++)
		continue;
	return NULL;
}

static void renames_that_race_leave_one_account(UNUSED void **state)
{
	AUTO_CLOSE int fd = open("/proc/self/comm", O_WRONLY | O_CLOEXEC);
	pthread_t thread;

	follow_tasks(4 * RACING_RENAMES);
	assert_int_equal(pthread_create(&thread, NULL, rename_the_leader, &fd), 0);
	for (int i = 0; i < RACING_RENAMES; i++)
		prctl(PR_SET_NAME, "y");
	pthread_join(thread, NULL);
	prctl(PR_SET_NAME, "after");
	assert_name_after_a_listing("after");
}

static void renames_that_race_take_few_slots_and_lose_nothing(UNUSED void **state)
{
	AUTO_CLOSE int fd = open("/proc/self/comm", O_WRONLY | O_CLOEXEC);
	uint64_t began_usec = clock_usec(CLOCK_MONOTONIC), n_accounts = 0;
	const struct account *account;
	pthread_t thread;

	follow_tasks(4 * RACING_RENAMES);
	table->control->n_losses[TABLE_TASKS] = 0;
	assert_int_equal(pthread_create(&thread, NULL, rename_the_leader, &fd), 0);
	for (int i = 0; i < RACING_RENAMES; i++)
		prctl(PR_SET_NAME, i % 2 ? "y" : "z");
	pthread_join(thread, NULL);
	assert_int_equal(table->control->n_losses[TABLE_TASKS], 0);
	assert_ok(accounts_update(&accounts));
	DL_FOREACH (accounts.list, account)
		n_accounts += accounts_header(&accounts, account)->pid == getpid();
	/* The burst, the one that is shared, and two more in each tenth of a second. */
	assert_in_range(n_accounts, 17, 17 + (clock_usec(CLOCK_MONOTONIC) - began_usec) / 50000);
}

/* What the spinner shares with this process. */
static volatile struct {
	/* Odd while it is being moved. */
	uint64_t n_half_moves;
	uint64_t cgroup_id;
	/* How often it has looked at its CPU's slice after a move, and found the old cgroup there.
	 */
	uint64_t n_looks, n_wrong;
} * moves;
static uint64_t move_ids[2];

static void pin(int number)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(number, &one);
	assert_ok(sched_setaffinity(0, sizeof(one), &one));
}

/* With `in_programs`, it is often in one that an interrupt can interrupt. */
static void spin(bool in_programs)
{
	for (unsigned turn = 0;; turn++) {
		if (in_programs && turn % 2)
			bpf_table_flush_cpu(table, cpu);
		else if (in_programs)
			sched_yield();
		for (int i = 0; i < 1000; i++) {
			uint64_t before = __atomic_load_n(&moves->n_half_moves, __ATOMIC_ACQUIRE);
			bool wrong =
			        __atomic_load_n(&table->cpus[cpu].cgroup_id, __ATOMIC_ACQUIRE) !=
			        __atomic_load_n(&moves->cgroup_id, __ATOMIC_ACQUIRE);

			if (before % 2 == 0 && before == moves->n_half_moves) {
				moves->n_looks++;
				moves->n_wrong += wrong;
			}
		}
	}
}

static void start_spinner(bool with_interrupts)
{
	int own;

	assert_ok(sched_getaffinity(0, sizeof(allowed), &allowed));
	if (CPU_COUNT(&allowed) < 2)
		skip_because("needs two CPUs");
	make_top();
	load();
	grow(1 << 15, 1);
	if (!with_interrupts)
		close(TAKE_FD(table->fds[LINK_INTERRUPT]));
	move_ids[0] = make_cgroup("0");
	move_ids[1] = make_cgroup("1");
	table->control->detail[TABLE_CGROUPS] = DETAIL_WHOLE;
	moves = mmap(NULL, sizeof(*moves), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
	             0);
	assert_ptr_not_equal(moves, MAP_FAILED);
	moves->n_half_moves = 1;
	pin(cpu);
	spinner = fork();
	if (spinner == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		spin(with_interrupts);
	}
	assert_true(spinner > 0);
	for (own = 0; own == cpu || !CPU_ISSET(own, &allowed); own++)
		continue;
	pin(own);
}

static void move_spinner(unsigned to)
{
	AUTO_CLOSE int fd =
	        open(below_top(to ? "1/cgroup.procs" : "0/cgroup.procs"), O_WRONLY | O_CLOEXEC);

	__atomic_or_fetch(&moves->n_half_moves, 1, __ATOMIC_SEQ_CST);
	assert_true(dprintf(fd, "%d", spinner) > 0);
	moves->cgroup_id = move_ids[to];
	__atomic_add_fetch(&moves->n_half_moves, 1, __ATOMIC_SEQ_CST);
}

static unsigned n_blurred(unsigned cgroup)
{
	return accounts_header(&accounts, find_cgroup(move_ids[cgroup]))->n_blurred;
}

static bool is_overdue(uint64_t began_usec)
{
	return clock_usec(CLOCK_MONOTONIC) - began_usec > 30 * USEC_PER_SEC;
}

static bool perf_event_is_on_version1(void)
{
	AUTO_FREE char *hierarchies = NULL;

	assert_ok(file_read_string(&hierarchies, "/proc/self/cgroup"));
	return strstr(hierarchies, ":perf_event") || strstr(hierarchies, ",perf_event");
}

/* Makes the end of a slice take longer than an interrupt takes to arrive. */
static void plug_many_clocks(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
		                        .type = PERF_TYPE_SOFTWARE,
		                        .config = PERF_COUNT_SW_CPU_CLOCK };
	AUTO_CLOSE int fd =
	        (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	assert_true(fd >= 0);
	for (unsigned word = 0; word < ACCOUNT_WORDS / 2; word++) {
		words_assign(table, word, WORD_COUNT, 1);
		assert_int_equal(words_plug(table, word, cpu, fd, 1), 1);
	}
}

static void a_move_that_interrupts_a_program_is_exact(UNUSED void **state)
{
	uint64_t began_usec = clock_usec(CLOCK_MONOTONIC);

	start_spinner(true);
	if (table->fds[LINK_INTERRUPT] < 0 || perf_event_is_on_version1())
		skip_because("a move has no interrupt that a program can see");
	plug_many_clocks();
	for (unsigned i = 0; (i < 5000 || moves->n_looks == 0) && !is_overdue(began_usec); i++) {
		move_spinner(i % 2);
		if (i % 3 == 0)
			bpf_table_flush_cpu(table, cpu);
		usleep(20);
	}
	assert_int_not_equal(moves->n_looks, 0);
	assert_int_equal(moves->n_wrong, 0);
	assert_int_equal(n_blurred(0) + n_blurred(1), 0);
}

static void a_move_whose_interrupt_is_not_seen_is_blurred(UNUSED void **state)
{
	uint64_t began_usec = clock_usec(CLOCK_MONOTONIC);
	unsigned before[2];

	start_spinner(false);
	move_spinner(0);
	for (unsigned i = 1, n_seen = 0; n_seen < 10; i++) {
		uint64_t n_wrong;

		assert_false(is_overdue(began_usec));
		bpf_table_flush_all(table);
		before[0] = n_blurred(0);
		before[1] = n_blurred(1);
		n_wrong = moves->n_wrong;
		move_spinner(i % 2);
		usleep(1000);
		/* On a busy machine it may not have been running. */
		if (moves->n_wrong - n_wrong < 2)
			continue;
		/* With no owners asked for, only the move is a reason to flush that CPU. */
		bpf_table_flush(table, 0, NULL);
		assert_true(n_blurred(0) > before[0] && n_blurred(1) > before[1]);
		n_seen++;
	}
}

static void an_idle_cpu_is_woken_only_for_what_it_counts_while_idle(UNUSED void **state)
{
	static const enum owner owners[] = { OWNER_CPU, OWNER_CGROUP };
	static struct bpf_cpu slice;

	for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
		unsigned mask = 1U << owners[i];

		slice = (struct bpf_cpu){ .owners = { [OWNER_CPU] = 1, [OWNER_CGROUP] = 2 } };
		assert_true(bpf_cpu_owes(&slice, mask));
		slice.is_idle = true;
		assert_false(bpf_cpu_owes(&slice, mask));
		assert_true(bpf_cpu_owes(&slice, mask | FLUSH_IDLE));
		slice.busy = BUSY_SWITCHING;
		assert_true(bpf_cpu_owes(&slice, mask));
	}
	/* With no cgroup's account, is_idle may be out of date. */
	slice = (struct bpf_cpu){ .is_idle = true, .owners[OWNER_CPU] = 1 };
	assert_true(bpf_cpu_owes(&slice, 1U << OWNER_CPU));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(cgroups_get_accounts_with_their_paths, teardown),
		cmocka_unit_test_teardown(a_full_table_counts_each_loss, teardown),
		cmocka_unit_test_teardown(neither_a_full_ring_nor_a_restart_loses_an_account,
		                          teardown),
		cmocka_unit_test_teardown(growth_keeps_the_sums, teardown),
		cmocka_unit_test_teardown(a_freed_slot_comes_back_zeroed_with_a_new_id, teardown),
		cmocka_unit_test_teardown(a_listing_finds_a_rename_that_nobody_followed, teardown),
		cmocka_unit_test_teardown(a_listing_mends_the_lost_rename_of_an_unwanted_process,
		                          teardown),
		cmocka_unit_test_teardown(renames_that_race_leave_one_account, teardown),
		cmocka_unit_test_teardown(renames_that_race_take_few_slots_and_lose_nothing,
		                          teardown),
		cmocka_unit_test_teardown(a_move_that_interrupts_a_program_is_exact, teardown),
		cmocka_unit_test_teardown(a_move_whose_interrupt_is_not_seen_is_blurred, teardown),
		cmocka_unit_test(an_idle_cpu_is_woken_only_for_what_it_counts_while_idle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
