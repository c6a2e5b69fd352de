/* Random filters, compiled to BPF, must count what the kernel's own filter does. */
#include "support/test.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "support/tracepoints.h"

#define PICK(seed, ...)                                                                            \
	({                                                                                         \
		static const char *const choices_[] = { __VA_ARGS__ };                             \
		choices_[test_random(seed) % ARRAY_SIZE(choices_)];                                \
	})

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
		/* For a result of -EINVAL, beside those of -EBADF. */
		syscall(SYS_sched_getparam, -1L, 0L);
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
			assert_int_equal(tracepoint_program_attach(event, NULL, map_fd, 0, &unused),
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

	adjust_oom_score(1);
	compare_random_filters(&subject, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_filters_on_unsigned_arguments),
		TEST(test_filters_on_signed_results),
		TEST(test_filters_on_negative_32_bits),
		TEST(test_filters_on_16_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
