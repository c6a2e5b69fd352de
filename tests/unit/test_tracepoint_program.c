/* Generated tracepoint programs on the real kernel, with perf counters as the oracle. */
#include "support/test.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "engine/bpf/assembler.h"
#include "engine/bpf/foreign_program.h"
#include "engine/counters/foreign_watch.h"
#include "engine/plan/plan_init.h"
#include "support/samples.h"
#include "support/tracepoints.h"

#define LAST_WORD (WORDS - 1)
/* No other process makes this system call, so its count on the whole machine is exact. */
#define RARE "syscalls:sys_enter_sched_rr_get_interval"

static void call_rare(unsigned n)
{
	while (n-- > 0)
		syscall(SYS_sched_rr_get_interval, -1L, 0L);
}

/* Like most tools' programs, it returns 0. */
static void attach_foreign(const struct event_spec *event)
{
	AUTO_CLEAR(assembler) assembler = { 0 };
	int fd;

	emit_return(&assembler, 0);
	fd = keep(assembler_load(&assembler, BPF_PROG_TYPE_TRACEPOINT, "other_tool"));
	assert_ok(ioctl(open_counter(event), PERF_EVENT_IOC_SET_BPF, fd));
}

static void test_what_suits(UNUSED void **state)
{
	static const struct {
		const char *event, *filter;
		bool suits;
	} cases[] = {
		{ "sched:sched_switch", NULL, true },
		{ "sched:sched_switch:k", NULL, true },
		{ "raw_syscalls:sys_exit", "ret < 0 && comm ~ 'sh*'", true },
		{ "syscalls:sys_enter_read:u", "fd == 0", true },
		{ "cs", NULL, false },
		{ "tracepoint/config=1/", NULL, false },
		{ "-no_such:tracepoint", NULL, false },
		{ "sched:sched_stat_runtime", NULL, false },
		{ "sched:sched_switch:u", NULL, false },
		{ "sched:sched_switch:D", NULL, false },
		{ "sched:sched_switch", "prev_pid == 1", false },
		{ "raw_syscalls:sys_enter:u", NULL, false },
		{ "raw_syscalls:sys_enter", "args == 1", false },
		{ "raw_syscalls:sys_enter", "id == 1 || !(id == 2 && common_flags & 1)", false },
		{ "raw_syscalls:sys_enter", "id.function == schedule", false },
		{ "raw_syscalls:sys_enter", "CPU & 1", false },
		{ "raw_syscalls:sys_enter", "CPU & CPUS{0}", false },
		{ "raw_syscalls:sys_enter", "comm ~ '*sh'", false },
		{ "raw_syscalls:sys_enter", "comm ~ '!sh'", false },
		{ "raw_syscalls:sys_enter", "comm ~ 's?'", false },
		{ "raw_syscalls:sys_enter", "comm ~ '7z*'", false },
		{ "syscalls:sys_enter_openat", "filename.ustring == '/'", false },
	};
	struct tracepoint_program program;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct event_spec *event = resolve(cases[i].event, cases[i].filter);

		if (tracepoint_program_suits(event) != cases[i].suits)
			fail_msg("wrong for %s if %s", cases[i].event, cases[i].filter ?: "");
		if (!cases[i].suits)
			assert_int_equal(
			        tracepoint_program_attach(event, NULL, map_fd, 0, &program),
			        -EOPNOTSUPP);
	}
}

static void test_counts_by_cpu_beside_perf(UNUSED void **state)
{
	static const char *const texts[] = { RARE, RARE ":u", RARE ":k", RARE ":GI" };
	int counters[ARRAY_SIZE(texts)];
	uint64_t total = 0;

	for (unsigned i = 0; i < ARRAY_SIZE(texts); i++) {
		counters[i] = open_counter(resolve(texts[i], NULL));
		attach(events.events, LAST_WORD - i);
	}
	for (uint32_t cpu = 0; cpu < n_cpus; cpu++) {
		unsigned n = pin(cpu) ? 1000 + cpu : 0;

		call_rare(n);
		total += n;
		for (unsigned i = 0; i < ARRAY_SIZE(texts); i++)
			assert_int_equal(count_on(cpu, LAST_WORD - i), n);
	}
	for (unsigned i = 0; i < ARRAY_SIZE(texts); i++)
		assert_int_equal(read_counter(counters[i]), total);
	assert_int_equal(count(LAST_WORD - ARRAY_SIZE(texts)), 0);

	close_down_to(0);
	call_rare(10);
	assert_int_equal(count(LAST_WORD), total);
}

static const struct own_programs no_programs;

static void test_a_foreign_program_hides_only_from_perf(UNUSED void **state)
{
	int counter = open_counter(resolve(RARE, NULL));
	struct tracepoint_program program;

	assert_false(foreign_bpf_may_hide(counter, &no_programs));
	program = attach(events.events, 0);
	assert_false(foreign_bpf_may_hide(counter, &no_programs));
	call_rare(100);

	attach_foreign(events.events);
	attach(events.events, 1);
	assert_true(foreign_bpf_may_hide(counter, &no_programs));
	call_rare(20);
	assert_int_equal(read_counter(counter), 100);
	assert_int_equal(count(0), 120);
	assert_int_equal(count(1), 20);
	assert_int_equal(tracepoint_program_misses(program.program_fd), 0);

	close_down_to(1);
	assert_false(foreign_bpf_may_hide(counter, &no_programs));
	assert_false(foreign_bpf_may_hide(open_counter(resolve("cs", NULL)), &no_programs));
}

/* Other processes may cause this event too, so a round in which one did is tried again. */
static bool counts_exactly(unsigned word, unsigned n)
{
	for (int round = 0; round < 10; round++) {
		uint64_t before = count(word);

		adjust_oom_score(n);
		assert_true(count(word) - before >= n);
		if (count(word) - before == n)
			return true;
	}
	return false;
}

static void test_a_raw_tracepoint_program(UNUSED void **state)
{
	int counter = open_counter(resolve("oom:oom_score_adj_update", NULL));

	attach(events.events, 5);
	adjust_oom_score(30);
	assert_int_equal(read_counter(counter), 30);
	assert_false(foreign_bpf_may_hide(counter, &no_programs));

	attach_foreign(events.events);
	assert_true(counts_exactly(5, 77));
	assert_int_equal(read_counter(counter), 30);
}

/* Makes a probe and removes it. Its name is that of a static tracepoint, which is another event. */
static void test_a_dynamic_event_does_not_suit(UNUSED void **state)
{
	char directory[] = "/tmp/counterd-test-XXXXXX", text[128];
	bool suits;
	int fd;

	resolve(RARE, NULL);
	assert_ok(unshare(CLONE_NEWNS));
	assert_ok(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	assert_non_null(mkdtemp(directory));
	assert_ok(mount("tracefs", directory, "tracefs", 0, NULL));
	snprintf(text, sizeof(text), "%s/dynamic_events", directory);
	fd = open(text, O_WRONLY | O_APPEND | O_CLOEXEC);
	assert_ok(umount2(directory, MNT_DETACH));
	assert_ok(rmdir(directory));

	snprintf(text, sizeof(text), "counterd_test_%d:sched_switch", getpid());
	assert_true(dprintf(keep(fd), "p:counterd_test_%d/sched_switch /proc/self/exe:0\n",
	                    getpid()) > 0);
	event_list_clear(&events);
	suits = event_list_parse(&events, catalog, text, NULL) < 0 ||
	        tracepoint_program_suits(events.events);
	assert_true(dprintf(fd, "-:counterd_test_%d/sched_switch\n", getpid()) > 0);
	assert_false(suits);
	assert_true(events.events->dynamic);
}

/* The kernel takes a number of at most 23 characters. */
static void test_a_filter_that_the_kernel_refuses(UNUSED void **state)
{
	const struct event_spec *event = resolve(RARE, "pid == 0x0000000000000000000000001");
	struct tracepoint_program program;

	assert_int_equal(tracepoint_program_attach(event, NULL, map_fd, 0, &program), -EINVAL);
}

static void test_an_offset_outside_the_value(UNUSED void **state)
{
	const struct event_spec *event = resolve(RARE, NULL);
	struct tracepoint_program program;

	assert_int_equal(tracepoint_program_attach(event, NULL, map_fd, WORDS * 8, &program),
	                 -EACCES);
}

static void test_the_longest_filters(UNUSED void **state)
{
	static const char *const parts[] = { "pid<1||", "CPU<0||", "comm=='fifteen_letters'||",
		                             "(pid&1&&CPU<0)||" };

	for (unsigned i = 0; i < ARRAY_SIZE(parts); i++) {
		char filter[EVENT_TEXT_LIMIT], *end = filter;

		while (end < filter + sizeof(filter) - 40)
			end = stpcpy(end, parts[i]);
		stpcpy(end, "interval==0");
		attach(resolve(RARE, filter), i);
		call_rare(3);
		assert_int_equal(count(i), 3);
	}
}

static void test_with_only_cap_bpf_and_cap_perfmon(UNUSED void **state)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct all[2], few[2];
	struct tracepoint_program programs[2];
	int64_t paranoid;
	int results[2];

	resolve(RARE ",oom:oom_score_adj_update", "comm != '' && common_pid > 0");
	assert_ok(file_read_int(&paranoid, "/proc/sys/kernel/perf_event_paranoid"));
	assert_ok(syscall(SYS_capget, &header, all));
	memcpy(few, all, sizeof(few));
	/* Debian's level 3 refuses perf_event_open() to all but CAP_SYS_ADMIN. */
	few[0].effective = paranoid > 2 ? CAP_TO_MASK(CAP_SYS_ADMIN) : 0;
	few[1].effective = CAP_TO_MASK(CAP_BPF) | CAP_TO_MASK(CAP_PERFMON);
	assert_ok(syscall(SYS_capset, &header, few));
	for (unsigned i = 0; i < 2; i++)
		results[i] = tracepoint_program_attach(&events.events[i], NULL, map_fd, i * 8,
		                                       &programs[i]);
	assert_ok(syscall(SYS_capset, &header, all));

	for (unsigned i = 0; i < 2; i++) {
		assert_ok(results[i]);
		keep(programs[i].program_fd);
		keep(programs[i].link_fd);
	}
	call_rare(9);
	assert_int_equal(count(0), 9);
	assert_true(counts_exactly(1, 9));
}

static void ignore_done(UNUSED struct foreign_watch *watch)
{
}

static void test_a_watch_without_fds_vouches_for_nothing(UNUSED void **state)
{
	struct set_config *config = test_set_config("events = " RARE "\n");
	struct counter_env env = { 0 };
	struct plan plan = { 0 };
	struct foreign_watch watch = { &env, &plan, ignore_done };
	struct poller *poller = NULL;
	size_t budget;

	assert_ok(poller_new(&poller) ?: counter_env_init(&env, poller) ?: plan_init(&plan, config));
	env.attach_foreign = foreign_program_attach;
	budget = TAKE(env.fd_budget, 0);
	foreign_watch_start(&watch);
	assert_true(foreign_watch_may_hide(&watch, 0));

	env.fd_budget = budget;
	foreign_watch_retry(&watch);
	worker_drain(poller->opener);
	call_rare(1);
	assert_false(foreign_watch_may_hide(&watch, 0));
	attach_foreign(plan.columns[0].event);
	call_rare(1);
	assert_true(foreign_watch_may_hide(&watch, 0));

	foreign_watch_clear(&watch);
	assert_int_equal(env.fds_used, 0);
	plan_clear(&plan);
	set_config_unref(config);
	counter_env_clear(&env);
	poller_free(poller);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_what_suits),
		TEST(test_a_dynamic_event_does_not_suit),
		TEST(test_counts_by_cpu_beside_perf),
		TEST(test_a_foreign_program_hides_only_from_perf),
		TEST(test_a_watch_without_fds_vouches_for_nothing),
		TEST(test_a_raw_tracepoint_program),
		TEST(test_a_filter_that_the_kernel_refuses),
		TEST(test_an_offset_outside_the_value),
		TEST(test_the_longest_filters),
		TEST(test_with_only_cap_bpf_and_cap_perfmon),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
