/* Generated tracepoint programs on the real kernel, with perf counters as the oracle. */
#include "support/test.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "engine/bpf/assembler.h"
#include "engine/bpf/tracepoint_program.h"
#include "engine/counters/foreign_bpf.h"

#define WORDS 2048
#define LAST_WORD (WORDS - 1)
/* No other process makes this system call, so its count on the whole machine is exact. */
#define RARE "syscalls:sys_enter_sched_rr_get_interval"

#define PICK(seed, ...)                                                                            \
	({                                                                                         \
		static const char *const choices_[] = { __VA_ARGS__ };                             \
		choices_[test_random(seed) % ARRAY_SIZE(choices_)];                                \
	})

static struct event_catalog *catalog;
static struct event_list events;
static cpu_set_t allowed;
static int map_fd = -1;
static uint32_t n_cpus;
/* Why the tests cannot run, or NULL. */
static const char *lack;
/* What the test in hand has opened. */
static int fds[160];
static size_t n_fds;

static int keep(int fd)
{
	assert_true(fd >= 0 && n_fds < ARRAY_SIZE(fds));
	return fds[n_fds++] = fd;
}

static void *close_one(void *fd)
{
	auto_close(fd);
	return NULL;
}

/* Detaching a program waits for an RCU grace period, which threads can share. */
static void close_down_to(size_t count)
{
	pthread_t threads[ARRAY_SIZE(fds)];

	for (size_t i = count; i < n_fds; i++)
		assert_ok(pthread_create(&threads[i], NULL, close_one, &fds[i]));
	while (n_fds > count)
		assert_ok(pthread_join(threads[--n_fds], NULL));
}

/* Good until the next call. */
static struct event_spec *resolve(const char *text, const char *filter)
{
	struct error error;

	if (lack)
		skip_because(lack);
	event_list_clear(&events);
	if (event_list_parse(&events, catalog, text, &error) < 0 ||
	    (filter && event_spec_set_filter(events.events, catalog, filter, &error) < 0))
		fail_msg("%s if %s: %s", text, filter ?: "", error.message);
	return events.events;
}

/* A perf counter for this thread. */
static int open_counter(const struct event_spec *event)
{
	int fd = keep((int)syscall(SYS_perf_event_open, &event->parts->attr, 0, -1, -1, 0));

	if (event->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, event->filter) < 0)
		fail_msg("the kernel refuses %s: %s", event->filter, strerror(errno));
	return fd;
}

static uint64_t read_counter(int fd)
{
	uint64_t count;

	assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
	return count;
}

static struct tracepoint_program attach(const struct event_spec *event, unsigned word)
{
	struct tracepoint_program program;
	int r = tracepoint_program_attach(event, map_fd, word * sizeof(uint64_t), &program);

	if (r < 0)
		fail_msg("%s if %s: %s", event->text, event->filter ?: "", strerror(-r));
	keep(program.program_fd);
	keep(program.link_fd);
	return program;
}

static uint64_t count_on(uint32_t cpu, unsigned word)
{
	static uint64_t words[WORDS];

	assert_ok(bpf_map_lookup_elem(map_fd, &cpu, words));
	return words[word];
}

static uint64_t count(unsigned word)
{
	uint64_t sum = 0;

	for (uint32_t cpu = 0; cpu < n_cpus; cpu++)
		sum += count_on(cpu, word);
	return sum;
}

static bool pin(uint32_t cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return CPU_ISSET(cpu, &allowed) && sched_setaffinity(0, sizeof(set), &set) == 0;
}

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
			assert_int_equal(tracepoint_program_attach(event, map_fd, 0, &program),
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

static void adjust_oom_score(unsigned n)
{
	AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	while (n-- > 0)
		assert_int_equal(write(fd, "500", 3), 3);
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

	assert_int_equal(tracepoint_program_attach(event, map_fd, 0, &program), -EINVAL);
}

static void test_an_offset_outside_the_value(UNUSED void **state)
{
	const struct event_spec *event = resolve(RARE, NULL);
	struct tracepoint_program program;

	assert_int_equal(tracepoint_program_attach(event, map_fd, WORDS * 8, &program), -EACCES);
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
		results[i] =
		        tracepoint_program_attach(&events.events[i], map_fd, i * 8, &programs[i]);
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

/* Those that a field of each width and sign tells apart, or takes for the same. */
static const uint64_t numbers[] = {
	0,
	1,
	2,
	22,
	500,
	0x101f4,
	0x8000,
	INT32_MAX,
	0x80000000,
	UINT32_MAX,
	0x100000001,
	INT64_MAX,
	(uint64_t)INT64_MIN,
	(uint64_t)-500,
	(uint64_t)-22,
	(uint64_t)-9,
	(uint64_t)-6,
	UINT64_MAX,
};

struct field {
	const char *name;
	bool is_signed;
	unsigned bits;
};

struct subject {
	const char *tracepoint;
	struct field fields[3];
	size_t n_fields;
};

/* Mostly one that fits the field. Some kernels cast the others, and some refuse them. */
static void add_number(struct buffer *filter, const struct field *field, uint64_t number,
                       uint64_t *seed)
{
	unsigned spare_bits = test_random(seed) % 8 ? 64 - field->bits : 0;

	if (field->is_signed)
		buffer_printf(filter, "%" PRId64, (int64_t)(number << spare_bits) >> spare_bits);
	else
		buffer_printf(filter, "%#" PRIx64, number << spare_bits >> spare_bits);
}

static void add_comparison(struct buffer *filter, const struct subject *subject, uint64_t *seed)
{
	const struct field *field = &subject->fields[test_random(seed) % subject->n_fields];
	uint64_t number = numbers[test_random(seed) % ARRAY_SIZE(numbers)];
	const char *op = PICK(seed, "==", "!=", "<", "<=", ">", ">=", "&");

	switch (test_random(seed) % 8) {
	case 0:
		/* Not "comm", which some tracepoints have as a field of their own. */
		buffer_printf(filter, "%s \"%s\"", PICK(seed, "COMM ==", "COMM !=", "COMM ~"),
		              PICK(seed, "", "a", "ab", "a*", "ab*", "\xc3\xa9*", "fifteen_letters",
		                   "fifteen_letters*", "fifteen_letters_", "fifteen_letters_*"));
		break;
	case 1:
		buffer_printf(filter, "%s %s %s", PICK(seed, "CPU", "cpu"), *op == '&' ? "==" : op,
		              PICK(seed, "0", "0", "1", "1", "2", "-1", "0x100000001"));
		break;
	case 2:
		buffer_printf(filter, "common_pid %s ", op);
		add_number(filter, &(struct field){ "common_pid", true, 32 }, number + gettid(),
		           seed);
		break;
	default:
		buffer_printf(filter, "%s%s", field->name, op);
		add_number(filter, field, number, seed);
	}
}

static void add_filter(struct buffer *filter, const struct subject *subject, uint64_t *seed)
{
	unsigned depth = 0;

	for (unsigned left = 1 + test_random(seed) % 6; left > 0; left--) {
		for (; depth < 8 && test_random(seed) % 3 == 0; depth++)
			buffer_add_string(filter, PICK(seed, "(", "!("));
		buffer_add_string(filter, PICK(seed, "", "", "!", "!!"));
		add_comparison(filter, subject, seed);
		for (; depth > 0 && (left == 1 || test_random(seed) % 3 == 0); depth--)
			buffer_add_string(filter, ")");
		if (left > 1)
			buffer_add_string(filter, PICK(seed, " && ", " || "));
	}
}

/* Causes the events of all subjects, with many values, under several names and on two CPUs. */
static void run_workload(void)
{
	static const char *const names[] = {
		"abc", "a", "ab", "a*", "\xc3\xa9t", "fifteen_letters"
	};

	for (uint32_t i = 0; i < ARRAY_SIZE(names); i++) {
		pin(i % 2);
		prctl(PR_SET_NAME, names[i]);
		for (size_t j = 0; j < ARRAY_SIZE(numbers); j++)
			syscall(SYS_lseek, numbers[j] | 0x4000,
			        numbers[(i + j) % ARRAY_SIZE(numbers)], j);
		call_rare(i);
		adjust_oom_score(i);
		/* Ignored by default. Their codes are SI_USER, which is 0, and SI_TKILL, -6. */
		kill(getpid(), SIGURG);
		raise(SIGWINCH);
	}
}

static void compare_random_filters(const struct subject *subject, uint64_t seed)
{
	unsigned n_empty = 0, n_refused = 0, n_filters = 150;
	size_t n_kept;

	/* It keeps every other close from being the slow, last one. */
	open_counter(resolve(subject->tracepoint, NULL));
	n_kept = n_fds;
	for (unsigned word = 0; word < n_filters; word++) {
		AUTO_CLEAR(buffer) filter = { 0 };
		struct tracepoint_program unused;
		struct event_spec *event;
		uint64_t expected, before;
		int counter;

		/* A tracepoint takes at most 64 programs. */
		if (word % 50 == 0)
			close_down_to(n_kept);
		/* Leaves out other processes, and the system calls that read the counts. */
		buffer_printf(&filter, "common_pid == %d && COMM != 'reading' && (", gettid());
		add_filter(&filter, subject, &seed);
		buffer_add_string(&filter, ")");
		event = resolve(subject->tracepoint, buffer_string(&filter));
		/* System calls have few types of field, so other tracepoints pass for them here. */
		free(event->tracepoint);
		event->tracepoint = strdup("syscalls:any");

		prctl(PR_SET_NAME, "reading");
		counter =
		        keep((int)syscall(SYS_perf_event_open, &event->parts->attr, 0, -1, -1, 0));
		if (ioctl(counter, PERF_EVENT_IOC_SET_FILTER, event->filter) < 0) {
			assert_int_equal(tracepoint_program_attach(event, map_fd, 0, &unused),
			                 -EINVAL);
			n_refused++;
			continue;
		}
		attach(event, word);
		before = read_counter(counter);
		run_workload();
		prctl(PR_SET_NAME, "reading");
		expected = read_counter(counter) - before;
		if (count(word) != expected)
			fail_msg("%s: %" PRIu64 " for %" PRIu64, filter.data, count(word),
			         expected);
		n_empty += expected == 0;
	}
	assert_in_range(n_empty + n_refused, 1, n_filters * 2 / 3);
}

static void test_filters_on_unsigned_arguments(UNUSED void **state)
{
	static const struct subject subject = {
		"syscalls:sys_enter_lseek",
		{ { "fd", false, 64 }, { "offset", false, 64 }, { "__syscall_nr", true, 32 } },
		3,
	};

	compare_random_filters(&subject, 1);
}

static void test_filters_on_signed_results(UNUSED void **state)
{
	static const struct subject subject = {
		"raw_syscalls:sys_exit",
		{ { "id", true, 64 }, { "ret", true, 64 } },
		2,
	};

	compare_random_filters(&subject, 2);
}

static void test_filters_on_negative_32_bits(UNUSED void **state)
{
	static const struct subject subject = { "signal:signal_generate",
		                                { { "code", true, 32 } },
		                                1 };

	compare_random_filters(&subject, 4);
}

static void test_filters_on_16_bits(UNUSED void **state)
{
	static const struct subject subject = {
		"task:task_rename",
		{ { "oom_score_adj", true, 16 } },
		1,
	};

	compare_random_filters(&subject, 3);
}

static int setup(UNUSED void **state)
{
	assert_ok(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
		n_cpus = CPU_ISSET(cpu, &allowed) ? cpu + 1 : n_cpus;
	assert_ok(event_catalog_new(NULL, &catalog));
	assert_ok(event_list_parse(&events, catalog, "-" RARE, NULL));
	map_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t),
	                        WORDS * sizeof(uint64_t), n_cpus, NULL);
	lack = map_fd < 0 || events.events->unavailable || geteuid() != 0 ? "needs root and tracefs"
	                                                                  : NULL;
	return 0;
}

static int teardown(UNUSED void **state)
{
	close_down_to(0);
	auto_close(&map_fd);
	event_list_clear(&events);
	event_catalog_free(catalog);
	return sched_setaffinity(0, sizeof(allowed), &allowed);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_what_suits),
		TEST(test_a_dynamic_event_does_not_suit),
		TEST(test_counts_by_cpu_beside_perf),
		TEST(test_a_foreign_program_hides_only_from_perf),
		TEST(test_a_raw_tracepoint_program),
		TEST(test_a_filter_that_the_kernel_refuses),
		TEST(test_an_offset_outside_the_value),
		TEST(test_the_longest_filters),
		TEST(test_with_only_cap_bpf_and_cap_perfmon),
		TEST(test_filters_on_unsigned_arguments),
		TEST(test_filters_on_signed_results),
		TEST(test_filters_on_negative_32_bits),
		TEST(test_filters_on_16_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
