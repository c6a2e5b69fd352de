#include "support/test.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "event/event.h"

/* It has sched:sched_switch, with fewer fields than the real one. */
#define SYSFS "tests/fuzz/sysfs"

static int check(const char *sysfs, const char *text, const char *filter, struct error *error)
{
	AUTO(event_catalog) catalog = NULL;
	AUTO_CLEAR(event_list) list = { 0 };
	int r;

	assert_ok(event_catalog_new(sysfs, &catalog));
	assert_ok(event_list_parse(&list, catalog, text, NULL));
	r = event_spec_set_filter(list.events, catalog, filter, error);
	assert_string_equal(list.events->filter ?: "none", r < 0 ? "none" : filter);
	return r;
}

static void test_accepted(UNUSED void **state)
{
	static const char *const filters[] = {
		"prev_pid==1",
		" !( prev_pid > -1 || flags & 0x10 ) && prev_comm ~ 'a\"&&*' ",
		"path != \"\" && label.ustring == \"x\" && comm == \"sh\" && CPU < 010",
		"common_pid != 0 && flags <= 18446744073709551615",
		"flags.function == schedule || CPU & CPUS{0-3,8}",
	};
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(filters); i++)
		if (check(SYSFS, "sched:sched_switch", filters[i], &error) < 0)
			fail_msg("%s: %s", filters[i], error.message);
}

static void test_refused(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "prev_pdi == 1", "did you mean \"prev_pid\"?" },
		{ "nothing_like_it == 1", "it has prev_comm, prev_pid, flags, path, label" },
		{ "decoy == 1", "has no field" },
		{ "", "needs a field" },
		{ "prev_pid = 1", "one of ==" },
		{ "prev_pid ==", "needs a value" },
		{ "prev_pid == 1 &&", "needs a field" },
		{ "prev_pid == 1 and flags == 2", "&& or || at \"and" },
		{ "(prev_pid == 1", "or )" },
		{ "prev_pid == 1)", "&& or ||" },
		{ "prev_pid == 4k", "whole number" },
		{ "prev_pid == 1.5", "&& or ||" },
		{ "prev_pid == 9223372036854775808", "whole number" },
		{ "prev_pid == \"1\"", "is a number" },
		{ "prev_pid ~ 1", "~ matches text" },
		{ "flags > -1", "never negative" },
		{ "prev_comm == bash", "double quotes" },
		{ "prev_comm < \"a\"", "not with <" },
		{ "prev_comm == \"a", "not closed" },
		{ "(((((((((((((((((((((((((((((((((flags == 1", "nests more than 32" },
	};
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(check(SYSFS, "sched:sched_switch", cases[i][0], &error) < 0);
		assert_contains(error.message, cases[i][1]);
	}
	assert_int_equal(check(SYSFS, "cs", "flags == 1", &error), -EINVAL);
	assert_contains(error.message, "only tracepoints");
}

static void test_a_command_name_that_is_too_long(UNUSED void **state)
{
	static const struct {
		const char *filter;
		bool sound;
	} cases[] = {
		{ "comm == \"systemd-journald\"", false },
		{ "flags == 1 || prev_comm != 'systemd-journald'", false },
		{ "COMM ~ \"systemd-journald*\"", false },
		{ "comm == \"systemd-journal\"", true },
		{ "comm ~ \"systemd-journal*\"", true },
		{ "comm ~ \"systemd-[jJ]ournal\"", true },
		{ "comm ~ \"sh\" && path == \"systemd-journald\"", true },
	};
	AUTO(event_catalog) catalog = NULL;

	assert_ok(event_catalog_new(SYSFS, &catalog));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_CLEAR(event_list) list = { 0 };

		assert_ok(event_list_parse(&list, catalog, "sched:sched_switch", NULL));
		assert_ok(event_spec_set_filter(list.events, catalog, cases[i].filter, NULL));
		if (cases[i].sound)
			assert_null(list.events->caveat);
		else
			assert_contains(list.events->caveat ?: "", "with \"systemd-journal\"");
	}
}

static void test_syntax_alone_without_tracefs(UNUSED void **state)
{
	assert_ok(check("tests/unit", "sys:one", "any == 1 && other ~ \"x\"", NULL));
	assert_ok(check(SYSFS, "-sys:one", "any == 1", NULL));
	assert_int_equal(check("tests/unit", "sys:one", "any = 1", NULL), -EINVAL);
}

#define PICK(seed, ...)                                                                            \
	({                                                                                         \
		static const char *const choices_[] = { __VA_ARGS__ };                             \
		choices_[test_random(seed) % ARRAY_SIZE(choices_)];                                \
	})

static void add_comparison(struct buffer *filter, uint64_t *seed)
{
	buffer_add_string(filter, PICK(seed, "", "", "", "!", "!!"));
	buffer_add_string(filter, PICK(seed, "prev_pid", "prev_state", "common_flags", "next_comm",
	                               "comm", "CPU", "nope"));
	buffer_add_string(filter, PICK(seed, "==", " == ", " != ", "<", " >= ", " & ", " ~ "));
	buffer_add_string(filter,
	                  PICK(seed, "1", "0x1F", "017", "-3", "09", "1x", "\"a*\"", "'b'", "sh"));
}

static bool kernel_accepts(struct perf_event_attr *attr, const char *filter)
{
	AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, attr, 0, -1, -1, 0);

	assert_true(fd >= 0);
	return ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) == 0;
}

static void test_agrees_with_the_kernel(UNUSED void **state)
{
	AUTO(event_catalog) catalog = NULL;
	AUTO_CLEAR(event_list) list = { 0 };
	AUTO_CLOSE int anchor = -1;
	unsigned n_accepted = 0;
	uint64_t seed = 1;

	assert_ok(event_catalog_new(NULL, &catalog));
	assert_ok(event_list_parse(&list, catalog, "sched:sched_switch", NULL));
	/* It also keeps every other close from being the slow, last one. */
	if (list.events->n_parts > 0)
		anchor = (int)syscall(SYS_perf_event_open, &list.events->parts->attr, 0, -1, -1, 0);
	if (anchor < 0) {
		/* A skip jumps past the clean-up attributes. */
		event_list_clear(&list);
		event_catalog_free(TAKE_PTR(catalog));
		skip_because("needs root and tracefs");
	}
	for (int i = 0; i < 2000; i++) {
		AUTO_CLEAR(buffer) filter = { 0 };
		struct error error = { "accepted" };
		bool ours;

		buffer_add_string(&filter, PICK(&seed, "", "", "(", "!("));
		add_comparison(&filter, &seed);
		if (test_random(&seed) % 2) {
			buffer_add_string(&filter, PICK(&seed, " && ", "||", ") || ("));
			add_comparison(&filter, &seed);
		}
		buffer_add_string(&filter, PICK(&seed, "", ")"));
		ours = event_spec_set_filter(list.events, catalog, buffer_string(&filter),
		                             &error) == 0;
		if (ours != kernel_accepts(&list.events->parts->attr, filter.data))
			fail_msg("the kernel disagrees on %s: %s", filter.data, error.message);
		n_accepted += ours;
	}
	assert_in_range(n_accepted, 50, 1950);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_accepted),
		cmocka_unit_test(test_refused),
		cmocka_unit_test(test_a_command_name_that_is_too_long),
		cmocka_unit_test(test_syntax_alone_without_tracefs),
		cmocka_unit_test(test_agrees_with_the_kernel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
