/* The BPF core on the real kernel, with a client that wants every cgroup and holds none. */
#include <semaphore.h>

#include "base/clock.h"
#include "engine/bpf/core.h"
#include "engine/bpf/listing.h"
#include "engine/bpf/name_prefixes.h"
#include "engine/plan/plan_init.h"
#include "support/samples.h"
#include "support/test.h"
#include "target/cgroup/cgroup_mount.h"

/* The id of a cgroup that does not exist. */
#define MADE_UP (UINT64_C(1) << 40)

/* A process that is older than any test. */
#define KTHREADD 2

#define NINE_EVENTS                                                                                \
	"events = page-faults, minor-faults, major-faults, task-clock, cpu-clock, "                \
	"cpu-migrations, alignment-faults, emulation-faults, context-switches\n"

static struct poller *poller;
static struct counter_env env;
static struct bpf_table *table;
static struct core *core;
static struct set_config *config;
static struct core_client client;
static struct plan plan;
/* The opener gets no further than this job until the semaphore is posted. */
static struct job obstacle;
static sem_t way_is_clear;

static int catch_up(UNUSED struct core_client *unused)
{
	return 0;
}

static enum detail detail_of(UNUSED const struct core_client *unused,
                             UNUSED const struct account *account)
{
	return DETAIL_WHOLE;
}

static void ignore_change(UNUSED struct core_client *unused)
{
}

static void ignore_fds(UNUSED void *userdata, UNUSED bool now)
{
}

static void turn_the_loop(void)
{
	for (int i = 0; i < 10; i++)
		assert_true(event_base_loop(poller->base, EVLOOP_NONBLOCK) >= 0);
}

static void settle(void)
{
	uint64_t began_usec = clock_usec(CLOCK_MONOTONIC);

	for (turn_the_loop(); !core_is_settled(core); turn_the_loop()) {
		assert_true(clock_usec(CLOCK_MONOTONIC) - began_usec < 30 * USEC_PER_SEC);
		usleep(1000);
	}
	assert_null(core_trouble(core));
}

static void start(void)
{
	static struct error error;
	AUTO_FREE char *mount = NULL;
	int r;

	if (geteuid() != 0 || cgroup_mount_find(&mount, NULL) < 0)
		skip_because("needs root and cgroup2");
	r = bpf_table_new(&table, &error);
	if (r == -EPERM || r == -ENOSYS || (r < 0 && access("/sys/kernel/btf/vmlinux", R_OK) < 0))
		skip_because(error.message);
	assert_ok(r);
	assert_ok(core_new(&env, table, (struct core_listener){ ignore_fds }, &core));
	client = (struct core_client){ catch_up, detail_of, ignore_change,
		                       .detail[TABLE_CGROUPS] = DETAIL_WHOLE, .config = config };
	core_add_client(core, &client);
	settle();
}

static int set_up(UNUSED void **state)
{
	config = test_set_config(NINE_EVENTS);
	return sem_init(&way_is_clear, 0, 0) ?: poller_new(&poller) ?: counter_env_init(&env, poller) ?: plan_init(&plan, config);
}

static int tear_down(UNUSED void **state)
{
	sem_post(&way_is_clear);
	core_free(TAKE_PTR(core));
	plan_clear(&plan);
	set_config_unref(config);
	counter_env_clear(&env);
	poller_free(poller);
	return sem_destroy(&way_is_clear);
}

/* As a listing does for a cgroup that has been removed since it read the directory. */
static uint64_t add_removed_cgroup(void)
{
	const struct account *account;

	assert_ok(bpf_command(table->fds[PROGRAM_EDIT], COMMAND_ADD_CGROUP, MADE_UP,
	                      core_accounts(core)->root_id, "counterd-unit-removed"));
	assert_ok(core_sync(core));
	account = accounts_find_cgroup(core_accounts(core), MADE_UP);
	assert_non_null(account);
	return account->id;
}

static bool is_freed(uint64_t id)
{
	const volatile struct account_header *header = bpf_table_header(table, ID_SLOT(id));

	return !header->live || header->id != id;
}

static void wait_for_the_way(UNUSED struct job *job)
{
	while (sem_wait(&way_is_clear) < 0)
		continue;
}

static void do_nothing(UNUSED struct job *job)
{
}

static void no_slot_is_freed_while_planes_grow(UNUSED void **state)
{
	struct shared_counter *counter;
	uint64_t id;

	start();
	id = add_removed_cgroup();
	obstacle = (struct job){ wait_for_the_way, do_nothing };
	worker_submit(poller->opener, &obstacle);
	for (size_t i = 0; i < plan.n_columns; i++)
		assert_ok(counter_pool_acquire(core_counters(core), &plan, &i, 1, &counter));
	core_list_tasks(core);
	turn_the_loop();

	assert_ok(bpf_command(table->fds[PROGRAM_EDIT], COMMAND_END, MADE_UP, 0, NULL));
	assert_ok(core_sync(core));
	turn_the_loop();
	assert_null(accounts_find(core_accounts(core), id));
	assert_false(is_freed(id));

	sem_post(&way_is_clear);
	settle();
	assert_int_equal(table->n_planes, 2);
	assert_true(is_freed(id));
}

static void a_listing_ends_what_an_unfinished_one_has_left(UNUSED void **state)
{
	uint64_t id;

	start();
	id = add_removed_cgroup();
	/* Only the end of a listing sets it, so the next daemon finds it so. */
	table->control->listed_root = 0;
	core_list_tasks(core);
	settle();
	assert_ok(core_sync(core));
	assert_null(accounts_find(core_accounts(core), id));
	assert_non_null(accounts_find_cgroup(core_accounts(core), core_accounts(core)->root_id));
}

static void a_skipped_run_casts_no_doubt_on_what_a_listing_finds(UNUSED void **state)
{
	const struct account *account;
	int flags = -1;

	start();
	core_remove_client(core, &client);
	client.detail[TABLE_TASKS] = DETAIL_WHOLE;
	core_add_client(core, &client);
	settle();
	assert_ok(listing_add_tasks(table->fds[LINK_LIST]));
	table->control->skips.count--;
	assert_ok(core_sync(core));
	assert_true(bpf_table_has_losses(table, TABLE_TASKS));
	DL_FOREACH (core_accounts(core)->list, account)
		if (account->kind == ACCOUNT_PROCESS &&
		    accounts_header(core_accounts(core), account)->pid == KTHREADD)
			flags = accounts_header(core_accounts(core), account)->flags;
	assert_true(flags >= 0);
	assert_false(flags & ACCOUNT_UNTRACED);
}

static uint32_t add_prefixes(struct bpf_control *control, const char *patterns)
{
	struct set_config *set;
	char keys[128];
	uint32_t found;

	snprintf(keys, sizeof(keys), "events = page-faults\nprocess = %s\n", patterns);
	set = test_set_config(keys);
	control->used_prefixes = name_prefixes_add(control, set, (uint32_t)control->used_prefixes);
	found = name_prefixes_find(control, set);
	set_config_unref(set);
	return found;
}

static void patterns_share_prefixes_until_there_is_no_room(UNUSED void **state)
{
	static struct bpf_control control;
	const uint32_t empty = 1U << EMPTY_PREFIX;
	char name[16];

	assert_int_equal(add_prefixes(&control, "web, web*"), 1 | 2);
	assert_int_equal(add_prefixes(&control, "web?x, web[12]"), 2);
	assert_int_equal(add_prefixes(&control, "fifteen-letters, fifteen-letters-and-more"), 4);
	assert_int_equal(control.used_prefixes, 7);
	assert_int_equal(add_prefixes(&control, "*d"), empty);
	for (unsigned i = 3; i < 40; i++) {
		snprintf(name, sizeof(name), "n%u", i);
		assert_int_equal(add_prefixes(&control, name), i < EMPTY_PREFIX ? 1U << i : empty);
	}
	assert_int_equal(control.prefixes[EMPTY_PREFIX].mask[0], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(no_slot_is_freed_while_planes_grow, set_up,
		                                tear_down),
		cmocka_unit_test_setup_teardown(a_listing_ends_what_an_unfinished_one_has_left,
		                                set_up, tear_down),
		cmocka_unit_test_setup_teardown(
		        a_skipped_run_casts_no_doubt_on_what_a_listing_finds, set_up, tear_down),
		cmocka_unit_test(patterns_share_prefixes_until_there_is_no_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
