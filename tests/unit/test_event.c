#include "support/test.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "event/diagnose.h"
#include "event/event.h"

/* No PMUs and no tracefs, on any machine. */
#define EMPTY_SYSFS "tests/unit"
#define SYSFS_WITH_PMU "tests/fuzz/sysfs"

static struct event_catalog *catalog;

static int set_up(UNUSED void **state)
{
	return event_catalog_new(EMPTY_SYSFS, &catalog);
}

static int tear_down(UNUSED void **state)
{
	event_catalog_free(catalog);
	return 0;
}

static void parse(struct event_list *list, const char *text)
{
	struct error error;

	if (event_list_parse(list, catalog, text, &error) < 0)
		fail_msg("%s: %s", text, error.message);
}

/* "NAME=TEXT@GROUP" for each event. */
static void assert_shape(const char *text, const char *expected)
{
	AUTO_CLEAR(event_list) list = { 0 };
	AUTO_CLEAR(buffer) shape = { 0 };

	parse(&list, text);
	for (size_t i = 0; i < list.count; i++)
		buffer_printf(&shape, "%s%s=%s@%u", i ? " " : "", list.events[i].name,
		              list.events[i].text, list.events[i].group);
	assert_string_equal(buffer_string(&shape), expected);
}

static void test_lists(UNUSED void **state)
{
	assert_shape(" ,\t", "");
	assert_shape(" cs ,,\n faults:u, ", "cs=cs@0 faults:u=faults:u@0");
	assert_shape("cs,cs", "cs=cs@0 cs=cs@0");
	assert_shape("{ cs , faults:k, } :u, {r1},dummy",
	             "cs=cs:u@1 faults:k=faults:ku@1 r1=r1@2 dummy=dummy@0");
	assert_shape("{cs/name='a,}/b'/}:u", "a,}/b=cs/name='a,}/b'/u@1");
	assert_shape("mem:0x10/8:w,mem:16/2/name=b/",
	             "mem:0x10/8:w=mem:0x10/8:w@0 b=mem:16/2/name=b/@0");
	assert_shape("-nope,- cs,-{x/y=1,name=z/,cs}",
	             "nope=nope@0 cs=cs@0 z=x/y=1,name=z/@1 cs=cs@1");
}

static void test_mistakes_leave_the_list(UNUSED void **state)
{
	static const struct {
		const char *text;
		int code;
		const char *message;
	} cases[] = {
		{ "page-fault", -ENOENT, "did you mean \"page-faults\"?" },
		{ "{cs},{cs,cycels:u}", -ENOENT, "did you mean \"cycles\"?" },
		{ "iTLB-stores", -ENOENT, "unknown event" },
		{ "L1-dcache-", -ENOENT, "unknown event" },
		{ "r11111111111111111", -ENOENT, "unknown event" },
		{ "cs/umask=1/", -ENOENT, "no term \"umask\"" },
		{ "cycles:x", -EINVAL, "unknown modifier x" },
		{ "-cycles:R", -EINVAL, "sampling" },
		{ "cycles:", -EINVAL, "not an event" },
		{ ":u", -EINVAL, "not an event" },
		{ "//", -EINVAL, "not an event" },
		{ "cs;faults", -EINVAL, "not an event" },
		{ "cs faults", -EINVAL, "commas" },
		{ "cs,-", -EINVAL, "must have an event" },
		{ "{cs", -EINVAL, "closing }" },
		{ "cs}", -EINVAL, "closes no group" },
		{ "{}", -EINVAL, "empty" },
		{ "{cs,{faults}}", -EINVAL, "outside any group" },
		{ "{cs}u", -EINVAL, "colon" },
		{ "{cs}:z", -EINVAL, "unknown modifier z" },
		{ "cs/name=/", -EINVAL, "lacks its value" },
		{ "cs/name='a/", -EINVAL, "closing slash or quote" },
		{ "cs/=1/", -EINVAL, "cannot read the term" },
		{ "cs/no-inherit/", -EINVAL, "\"no-inherit\"" },
		{ "mem:", -EINVAL, "not an address" },
		{ "mem:0x10/9", -EINVAL, "1 to 8 bytes" },
		{ "mem:0x10:write", -EINVAL, "r, w, rw or x" },
		{ "mem:0x10:wx", -EINVAL, "r, w, rw or x" },
		{ "uprobe:file", -EINVAL, "file and function" },
	};
	AUTO_CLEAR(event_list) list = { 0 };

	parse(&list, "{cs,faults}");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error error = { "" };

		if (event_list_parse(&list, catalog, cases[i].text, &error) != cases[i].code)
			fail_msg("%s: %s", cases[i].text, error.message);
		assert_contains(error.message, cases[i].message);
		assert_int_equal(event_list_parse(&list, catalog, cases[i].text, NULL),
		                 cases[i].code);
		assert_int_equal(list.count, 2);
		assert_int_equal(list.n_groups, 1);
	}
}

static int parse_repeated(const char *before, const char *piece, size_t count, const char *after)
{
	AUTO_CLEAR(event_list) list = { 0 };
	AUTO_CLEAR(buffer) text = { 0 };

	buffer_add_string(&text, before);
	while (count-- > 0)
		buffer_add_string(&text, piece);
	buffer_add_string(&text, after);
	return event_list_parse(&list, catalog, buffer_string(&text), NULL);
}

static void test_limits(UNUSED void **state)
{
	assert_ok(parse_repeated("", "cs,", EVENT_LIST_LIMIT, ""));
	assert_int_equal(parse_repeated("", "cs,", EVENT_LIST_LIMIT + 1, ""), -E2BIG);
	assert_ok(parse_repeated("cs/name=", "x", EVENT_TEXT_LIMIT - 9, "/"));
	assert_int_equal(parse_repeated("cs/name=", "x", EVENT_TEXT_LIMIT - 8, "/"), -E2BIG);
	assert_ok(parse_repeated("cs/", "period=1,", 64, "/"));
	assert_int_equal(parse_repeated("cs/", "period=1,", 65, "/"), -EINVAL);
	assert_int_equal(parse_repeated("", "{", 100000, ""), -EINVAL);
}

static void test_modifiers(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };
	const struct event_spec *events;

	parse(&list, "cycles:GI,{cycles:pp,instructions:DW}:De,cycles:h");
	events = list.events;
	assert_false(events[0].has_levels);
	assert_true(events[0].parts->attr.exclude_host && events[0].parts->attr.exclude_idle);
	assert_false(events[0].parts->attr.exclude_guest || events[0].parts->attr.exclude_kernel);
	assert_true(events[1].parts->attr.pinned && events[1].parts->attr.exclusive);
	assert_false(events[2].parts->attr.pinned || events[2].parts->attr.exclusive);
	assert_true(events[1].weak && events[2].weak);
	assert_int_equal(events[1].parts->attr.precise_ip, 0);
	assert_string_equal(events[1].ignored, ":p");
	assert_true(events[3].has_levels && !events[3].unavailable);
}

static void test_clocks_ignore_levels(UNUSED void **state)
{
	static const char *const ignored[] = { ":u", ":k", "", "", "", "" };
	AUTO_CLEAR(event_list) list = { 0 };

	assert_ok(event_list_parse(
	        &list, catalog,
	        "task-clock:u, {cpu-clock,faults}:k, task-clock, task-clock:uk, duration_time",
	        NULL));
	assert_int_equal(list.count, ARRAY_SIZE(ignored));
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		assert_string_equal(list.events[i].ignored ?: "", ignored[i]);
}

static void test_kinds_and_units(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };
	const struct event_spec *events;

	parse(&list, "Task-Clock,duration_time,cycles,mem:8,sched:sched_switch,user_time");
	events = list.events;
	for (size_t i = 0; i < list.count; i++) {
		assert_true(events[i].scale == (i < 2 ? 1e-9 : 1));
		assert_string_equal(events[i].unit ?: "", i < 2 ? "s" : "");
		assert_int_equal(event_spec_needs_counter(&events[i]), i == 2);
		assert_int_equal(!!events[i].unavailable, i >= 4);
	}
	assert_int_equal(events[1].kind, EVENT_WALL_TIME);
	assert_int_equal(events[4].kind, EVENT_TRACEPOINT);
	assert_contains(events[4].unavailable, "mount -t tracefs");
}

static void test_identity(UNUSED void **state)
{
	/* Events count the same just when they are in one group here. */
	AUTO_CLEAR(event_list) list = { 0 };

	parse(&list,
	      "{cs,context-switches,CS/name=x/,cs:p,cs:ukh},{cs:k},{cs:u},{cs:G},{cs:I},{faults},"
	      "{cycles},{r0},{duration_time},{mem:8:w,mem:0x8/4:w},{mem:8:rw},{mem:8/8:w},"
	      "{mem:16:w},{-a},{-b},{sys:one},{sys:two}");
	for (size_t i = 0; i < list.count; i++)
		for (size_t j = 0; j < i; j++) {
			AUTO_CLEAR(buffer) left = { 0 }, right = { 0 };

			event_spec_identity(&list.events[i], &left);
			event_spec_identity(&list.events[j], &right);
			if ((strcmp(buffer_string(&left), buffer_string(&right)) == 0) !=
			    (list.events[i].group == list.events[j].group))
				fail_msg("%s and %s", list.events[i].text, list.events[j].text);
		}
}

static void test_restrict(UNUSED void **state)
{
	static const char *const texts[] = { "faults:u", "cycles:pu", "faults/name=own/u",
		                             "faults:k", "duration_time" };
	AUTO_CLEAR(event_list) list = { 0 };

	parse(&list, "faults,cycles:p,faults/name=own/,faults:k,duration_time");
	for (size_t i = 0; i < list.count; i++) {
		struct event_spec *event = &list.events[i];

		assert_int_equal(event_spec_restrict(event, "u", NULL), i < 3);
		assert_string_equal(event->text, texts[i]);
		if (event->n_parts > 0)
			assert_int_equal(event->parts->attr.exclude_kernel, i < 3);
	}
}

static void test_diagnosis(UNUSED void **state)
{
	static const struct {
		const char *text;
		int error;
		bool privilege;
		const char *message;
	} cases[] = {
		{ "cycles", -ENOENT, false, "no hardware PMU" },
		{ "cycles", -EACCES, false, "no hardware PMU" },
		{ "cs", -EACCES, true, "" },
		{ "cs", -EMFILE, false, "ulimit -n" },
		{ "cs", -EXDEV, false, "cross-device" },
		{ "mem:8", -ENOSPC, false, "no hardware breakpoint is free" },
		{ "mem:9", -EINVAL, false, "align" },
		{ "sys:one", -ENOENT, false, "tracefs" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_CLEAR(event_list) list = { 0 };
		struct error why;

		parse(&list, cases[i].text);
		assert_int_equal(
		        event_diagnose(list.events, cases[i].error, true, EMPTY_SYSFS, &why),
		        cases[i].privilege);
		assert_contains(why.message, cases[i].message);
	}
}

/* Whether EPERM, on a machine with a PMU, is taken as a denial or not, and in these words. */
static bool eperm_means(const char *text, bool denied, const char *message)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct error why;

	parse(&list, text);
	return event_diagnose(list.events, -EPERM, false, SYSFS_WITH_PMU, &why) == denied &&
	       strstr(why.message, message);
}

static void test_eperm_may_be_the_modifiers(UNUSED void **state)
{
	if (syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0) < 0 && errno == EPERM)
		skip_because("perf_event_open() is filtered here");
	assert_true(eperm_means("cycles:u", false, "remove the modifiers"));
	assert_true(eperm_means("cycles:I", false, "remove the modifiers"));
	assert_true(eperm_means("cycles", true, ""));
	assert_true(eperm_means("faults:u", true, ""));
}

static void test_eperm_may_be_a_filter(UNUSED void **state)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };
	int status;

	if (fork() == 0)
		_exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
		      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0 ||
		      !eperm_means("cycles:u", true, "a seccomp filter") ||
		      !eperm_means("cs", true, "a seccomp filter"));
	assert_true(wait(&status) > 0);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_lists),
		cmocka_unit_test(test_mistakes_leave_the_list),
		cmocka_unit_test(test_limits),
		cmocka_unit_test(test_modifiers),
		cmocka_unit_test(test_clocks_ignore_levels),
		cmocka_unit_test(test_kinds_and_units),
		cmocka_unit_test(test_identity),
		cmocka_unit_test(test_restrict),
		cmocka_unit_test(test_diagnosis),
		cmocka_unit_test(test_eperm_may_be_the_modifiers),
		cmocka_unit_test(test_eperm_may_be_a_filter),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
