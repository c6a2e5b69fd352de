/* What the config reader refuses, and in which words. */
#include "config/ini.h"
#include "support/configs.h"
#include "support/test.h"

static void test_one_mistake_gives_one_message(UNUSED void **state)
{
	static const struct {
		const char *text;
		unsigned line;
		const char *message;
	} cases[] = {
		{ "events = cs", 1, "in no section; put [set NAME] above it" },
		{ "[set s\nevents = cs", 1, "write [set s]" },
		{ "[set s] events = cs", 1, "move it to a line of its own" },
		{ "[sett s]\nevents = cs", 1, "did you mean \"set\"?" },
		{ "[web]\nevents = cs", 1, "write [set web]" },
		{ "[set:web]\nevents = cs", 1, "write [set web]" },
		{ "[demon]", 1, "did you mean \"daemon\"?" },
		{ "[set]\nevents = cs", 1, "write [set NAME]" },
		{ "[set a b]\nevents = cs", 1, "has a space" },
		{ "[set s]\nby = cpu", 1, "has no events" },
		{ SET SET, 3, "t.conf:1 has it already" },
		{ "[set s]\nevnts = cs\nmetric.m = cs", 2, "did you mean \"events\"?" },
		{ "[set s]\nevents: cs\nmetric.m = cs", 2, "write events = cs" },
		{ "[set s]\nevents =", 2, "has no value" },
		{ "[set s]\nevents = cs,\n  faults", 3, "end it with a backslash" },
		{ SET "max_rows = 1", 3, "did you mean \"max-rows\"?" },
		{ SET "metrics.ipc = 1", 3, "did you mean \"metric.ipc\"?" },
		{ SET "alert = 1 > 0", 3, "give it a name" },
		{ SET "prometheus = 9464", 3, "move it to [daemon]" },
		{ SET "by = cpu\nBy = cpu", 4, "line 3 has it already" },
		{ SET "by = cpu ; rows", 3, "use \"#\" here" },
		{ SET "process = “nginx”", 3, "typographic quote" },
		{ SET "process = caf\xe9", 3, "save the file as UTF-8" },
		{ SET "process = a\033b", 3, "control character 0x1b" },
		{ SET "process = \"nginx", 3, "close each" },
		{ SET "by = cpus", 3, "did you mean \"cpu\"?" },
		{ SET "engine = turbo", 3, "use one of auto, perf, bpf" },
		{ SET "enabled = maybe", 3, "use yes or no" },
		{ SET "interval = 999us", 3, "too short; use 1ms to 1h" },
		{ SET "interval = 61min", 3, "too long" },
		{ SET "interval = 1,5s", 3, "write it like 100ms" },
		{ SET "history = 5 fortnights", 3, "unknown time unit" },
		{ SET "history-max = 8 meg", 3, "write it like 65536" },
		{ SET "history-max = 8", 3, "too small; use 4K to 16G" },
		{ SET "keep = yes", 3, "write it like" },
		{ SET "keep = 3661d", 3, "too long" },
		{ SET "store-max = 1G", 3, "move it to [daemon]" },
		{ SET "max-rows = 10,000", 3, "in digits alone" },
		{ SET "slots = 0", 3, "from 1 to 1024" },
		{ SET "rotate = 5ms", 3, "nothing without slots" },
		{ SET "cpus = 0, \\\n 3-1", 4, "write 1-3" },
		{ SET "cpus = all\ncpus = 1", 4, "both \"all\" and a list" },
		{ SET "cpus = 1, all", 3, "both \"all\" and a list" },
		{ SET "cpus = \"''\"", 3, "is empty" },
		{ SET "pid = ,", 3, "has no value" },
		{ SET "pid = 1, \\\n\\\n 0", 5, "from 1 up" },
		{ SET "pid = nginx", 3, "\"process\" to match by name" },
		{ SET "tid = 4294967297", 3, "is not a tid" },
		{ SET "pid = 1\ncgroup = a, b", 4, "one kind of target" },
		{ SET "cgroup = /sys/fs/cgroup/a.slice", 3, "write \"a.slice\"" },
		{ SET "cgroup = /sys/fs/cgroup/unified/a.slice", 3, "write \"a.slice\"" },
		{ SET "cgroup = /sys/fs/cgroup", 3, "write \"/\"" },
		{ SET "cgroup = /sys/fs/cgroup/", 3, "write \"/\"" },
		{ SET "unit = backup.timer", 3, "a .timer unit has no processes" },
		{ SET "unit = *.target", 3, "a .target unit has no processes" },
		{ SET "cgroup = a/../b", 3, "cannot hold \"..\"" },
		{ SET "cgroup = a/* b/*", 3, "put a comma between" },
		{ SET "unit = system.slice/a.service", 3, "use \"cgroup\" for a path" },
		{ SET "container = a/b/c/d", 3, "NAMESPACE/POD/NAME" },
		{ SET "container = shop//app", 3, "is no container name" },
		{ SET "pod = shop/cart/app", 3, "write POD or NAMESPACE/POD" },
		{ SET "pod = shop/", 3, "is no pod name" },
		{ SET "pod = a\ncontainer = b", 4, "one kind of target" },
		{ SET "pid = 1\ncpus = 0", 4, "cpus does not go with a pid" },
		{ SET "events = cs, \\\n # no\n  task-clok\nmetric.m = task-clock", 5,
		  "did you mean \"task-clock\"?" },
		{ SET "events = {cs, \\\n migrations, \\\n falts}\nmetric.m = cs", 5, "\"falts\"" },
		{ SET "events = {cs, faults", 3, "closing }" },
		{ SET "events = cs}", 3, "closes no group" },
		{ SET "events = cs, \\\n page-faults", 4, "line 2 has it already" },
		{ SET "events = sched:sched_switch if prev_pid == 1", 3,
		  "write event.NAME = sched:" },
		{ SET "event.e = cs, faults\nmetric.m = e", 3, "names one event" },
		{ SET "event. = cs", 3, "has no name" },
		{ SET "event.seconds = cs", 3, "stands for the interval" },
		{ SET "event.e = cs if", 3, "no filter follows" },
		{ SET "event.e = cs \\\n IF pid == 1", 4, "tracepoint" },
		{ SET "slots = 1\nevents = {cs, faults}", 4, "can never run with slots = 1" },
		{ SET "events = box/event=1/\nby = cpu", 3, "by = total or socket" },
		{ SET "events = box/event=1/\nengine = bpf", 3,
		  "cannot be counted with engine = bpf" },
		{ SET "unit = a\nby = thread\nengine = perf", 5,
		  "by = thread on a unit target needs BPF" },
		{ SET "events = box/event=1/\nunit = a", 3, "without \"unit\"" },
		{ SET "events = box/event=1/\ncpus = 0", 3, "without \"cpus\"" },
		{ SET "metric.m = 1 + \\\n page-fault\nmetric.n = m", 4,
		  "did you mean \"page-faults\"?" },
		{ SET "metric.m = 1\nmetric.m = 1", 4, "line 3 has it already" },
		{ SET "metric.m = m", 3, "depends on itself;" },
		{ SET "metric.m = n\nmetric.n = m", 4, "depends on itself, through metric.m" },
		{ SET "metric.page-faults = 1", 3, "both a metric and an event" },
		{ SET "alert.a = page-faults", 3, "compares nothing" },
		{ SET "alert.a = page-faults > 1 over", 3, "duration" },
		{ SET "alert.a = page-faults > 1 over for 3s", 3, "duration" },
		{ SET "alert.a = page-faults > 1 over 0s", 3, "above 0 and at most 7d" },
		{ SET "alert.a = page-faults > 1 over 7d 1s for 3s", 3, "at most 7d, not 7d 1s" },
		{ SET "alert.a = page-faults > 1 for 3s over 1min", 3, "goes before \"for\"" },
		{ SET "alert.a = page-faults over 3s > 1", 3, "\"over\" goes after the limit" },
		{ SET "alert.a = targets < 1", 3, "whole machine has no \"targets\"" },
		{ SET "by = cgroup\nalert.a = targets < 1", 4, "whole machine has no \"targets\"" },
		{ SET "unit = a\nalert.a = targets < 1 over 3s", 4, "targets < 1 for 30s" },
		{ SET "unit = a\nalert.a = target < 1", 4, "did you mean \"targets\"" },
		{ SET "unit = a\nalert.a = p99(targets) < 1", 4, "is one number" },
		{ SET "unit = a\nmetric.m = targets", 4, "only an alert can use" },
		{ SET "pid = x\nalert.a = targets < 1", 3, "pid" },
		{ SET "alert.a = page-faults >= 1", 3, "use >" },
		{ SET "alert.a = page-faults > 50k", 3, "like 50000" },
		{ SET "alert.a = page-faults > 1 \\\n during 3s", 4, "only \"for DURATION\"" },
		{ SET "alert.a = page-faults > 1 for ever", 3, "not a duration" },
		{ SET "alert.a = faults > 1", 3, "unknown name \"faults\"" },
		{ "[set s]\nuse = sheduler\nmetric.m = x", 2, "did you mean \"scheduler\"?" },
		{ SET "use = rivl", 3, "did you mean \"rival\"?" },
		{ SET "use = ../etc/passwd", 3, "unknown preset" },
		{ SET "event.cs = migrations\nuse = one", 4, "line 3 gives that name to another" },
		{ "[daemon x]", 1, "takes no name" },
		{ "[daemon]\nprometeus = 1", 2, "did you mean \"prometheus\"?" },
		{ "[daemon]\ninterval = 1s", 2, "move it to a [set NAME]" },
		{ "[daemon]\nprometheus = 1\n[daemon]\nprometheus = 2", 4,
		  "t.conf:2 has it already" },
		{ "[daemon]\nkeep = 7d", 2, "move it to a [set NAME]" },
		{ "[daemon]\nstore = yes", 2, "not an absolute path" },
		{ "[daemon]\nstore = history", 2, "not an absolute path" },
		{ "[daemon]\nstore-max = 100K", 2, "too small; use 1024K to 16384G" },
		{ "[daemon]\nprometheus = yes", 2, "does not end in a port" },
		{ "[daemon]\nprometheus = 127.0.0.1:65536", 2, "does not end in a port" },
		{ "[daemon]\nprometheus = my-host:9464", 2, "not a numeric address" },
		{ "[daemon]\nprometheus = ::1:9464", 2, "[::1]:9464" },
	};
	AUTO_CLEAR(buffer) lines = { 0 };
	bool good = true;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char place[32];

		config_free(try_config(cases[i].text, strlen(cases[i].text), &lines));
		snprintf(place, sizeof(place), "t.conf:%u: ", cases[i].line);
		if (count_lines(lines.data) == 1 && strstr(lines.data, place) == lines.data &&
		    strstr(lines.data, cases[i].message))
			continue;
		print_error("%s\ngives\n%s\n", cases[i].text, lines.data);
		good = false;
	}
	assert_true(good);
}

static void test_all_mistakes_are_reported_in_order(UNUSED void **state)
{
	static const char text[] = "[set a]\nmetric.m = nothing\nevents = falts, cs, task-clok\n"
	                           "by = node\npid = 1\nnonsense\n[set b]\nby = row\n"
	                           "events = falts\nmetric.m = unheard-of\n";
	static const unsigned expected[] = { 3, 3, 4, 6, 8, 9, 10 };
	AUTO_CLEAR(problem_list) problems = { 0 };
	struct config *config = NULL;

	assert_int_equal(config_parse("t", text, strlen(text), test_catalog, &config, &problems),
	                 -EINVAL);
	assert_null(config);
	/* Line 2 is held back, since the name that it wants may be in line 6. */
	assert_int_equal(problems.count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < problems.count; i++)
		assert_int_equal(problems.problems[i].line, expected[i]);
}

static void test_other_encodings_are_refused_by_name(UNUSED void **state)
{
	assert_refused("\xff\xfe[\0s\0", 6, "t.conf:1: the file is UTF-16; save it as UTF-8");
	assert_refused("\xfe\xff\0[\0s", 6, "UTF-16");
	assert_refused("[\0s\0e\0", 6, "UTF-16");
	assert_refused("\0[\0s\0e", 6, "UTF-16");
	assert_refused("\xff\xfe\0\0[\0\0\0", 8, "UTF-32");
	assert_refused(SET "\0\0", sizeof(SET) + 1, "NUL bytes");
}

/* After `start`, the numbers from 1 to count, each between `before` and `after`. */
static const char *repeat(struct buffer *text, const char *start, const char *before,
                          const char *after, size_t count)
{
	buffer_reset(text);
	buffer_add_string(text, start);
	for (size_t i = 1; i <= count; i++)
		buffer_printf(text, "%s%zu%s", before, i, after);
	return buffer_string(text);
}

static void test_limits(UNUSED void **state)
{
	static const struct {
		const char *start, *before, *after;
		size_t limit;
		const char *message;
	} cases[] = {
		{ "", "[set s", "]\nevents = cs\n", CONFIG_SET_LIMIT, "more than 1024 sets" },
		{ "[set s]\n", "event.e", " = cs\n", EVENT_LIST_LIMIT, "at most 1024 events" },
		{ SET, "metric.m", " = 1\n", METRIC_LIMIT, "at most 256 metrics" },
		{ SET, "alert.a", " = 1 > 1\n", ALERT_LIMIT, "at most 256 alerts" },
		{ SET, "cpus = 0 # ", "\n", CPU_LIMIT, "more than 8192 items" },
		{ SET "pid = ", "", ",", TARGET_LIMIT, "at most 65536 targets" },
		{ SET "cgroup = ", "a", ",\\\n", TARGET_LIMIT, "at most 65536 targets" },
	};
	AUTO_CLEAR(buffer) text = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		config_free(good_config(repeat(&text, cases[i].start, cases[i].before,
		                               cases[i].after, cases[i].limit)));
		repeat(&text, cases[i].start, cases[i].before, cases[i].after, cases[i].limit + 1);
		assert_refused(text.data, text.size, cases[i].message);
	}
	repeat(&text, SET, "key", " = 1\n", 50000);
	assert_refused(text.data, text.size, "t.conf: too many problems");
	repeat(&text, SET, "# a comment of some length, number ", "\n", INI_SIZE_LIMIT / 32);
	assert_refused(text.data, text.size, "larger than 4 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_one_mistake_gives_one_message),
		cmocka_unit_test(test_all_mistakes_are_reported_in_order),
		cmocka_unit_test(test_other_encodings_are_refused_by_name),
		cmocka_unit_test(test_limits),
	};

	return cmocka_run_group_tests(tests, config_set_up, config_tear_down);
}
