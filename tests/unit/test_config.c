#include <sys/stat.h>

#include "base/clock.h"
#include "config/config.h"
#include "config/ini.h"
#include "config/set_builder.h"
#include "support/test.h"

#define SET "[set s]\nevents = page-faults\n"

/* A made-up /sys with one uncore PMU, and a folder of presets. */
static char directory[] = "/tmp/counterd-test-XXXXXX";
static struct event_catalog *catalog;

static const struct {
	const char *path, *contents;
} files[] = {
	{ "bus" },
	{ "bus/event_source" },
	{ "bus/event_source/devices" },
	{ "bus/event_source/devices/box" },
	{ "bus/event_source/devices/box/type", "42" },
	{ "bus/event_source/devices/box/cpumask", "0" },
	{ "bus/event_source/devices/box/format" },
	{ "bus/event_source/devices/box/format/event", "config:0-7" },
	{ "bus/event_source/devices/box/format/umask", "config:8-15" },
	{ "one.conf", "[set one]\nevents = cs, faults\nmetric.m = cs / faults\nalert.a = m > 1" },
	{ "two.conf", "events = {faults, migrations}\nuse = one, two\nmetric.m = cs/faults" },
	{ "rival.conf", "events = cs\nmetric.m = cs * 2" },
	{ "bossy.conf", "events = cs\nby = cpu" },
	{ "broken.conf", "\n\nevents = no-such-event" },
};

static void make_path(char *path, size_t size, size_t index)
{
	snprintf(path, size, "%s/%s", directory, files[index].path);
}

static int set_up(UNUSED void **state)
{
	assert_non_null(mkdtemp(directory));
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		AUTO_FCLOSE FILE *file = NULL;
		char path[256];

		make_path(path, sizeof(path), i);
		if (!files[i].contents)
			assert_ok(mkdir(path, 0700));
		else if ((file = fopen(path, "we")))
			fputs(files[i].contents, file);
	}
	return setenv("COUNTERD_PRESET_DIR", directory, 1)
	               ?: event_catalog_new(directory, &catalog);
}

static int tear_down(UNUSED void **state)
{
	for (size_t i = ARRAY_SIZE(files); i-- > 0;) {
		char path[256];

		make_path(path, sizeof(path), i);
		assert_ok(remove(path));
	}
	event_catalog_free(catalog);
	return rmdir(directory);
}

/* Returns the config or, if it is wrong, NULL and its problems as lines. */
static struct config *try_parse(const char *text, size_t size, struct buffer *lines)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	struct config *config = NULL;
	int r = config_parse("t.conf", text, size, catalog, &config, &problems);

	assert_int_equal(r, problems.count > 0 ? -EINVAL : 0);
	buffer_reset(lines);
	for (size_t i = 0; i < problems.count; i++) {
		problem_format(&problems.problems[i], lines);
		buffer_add_char(lines, '\n');
	}
	assert_non_null(buffer_string(lines));
	return config;
}

static struct config *parse(const char *text)
{
	AUTO_CLEAR(buffer) lines = { 0 };
	struct config *config = try_parse(text, strlen(text), &lines);

	if (config)
		return config;
	fail_msg("%s\nis refused: %s", text, lines.data);
	abort();
}

static char *identity(const char *text)
{
	AUTO(config) config = parse(text);
	struct buffer out = { 0 };

	set_config_identity(config->sets[0], &out);
	return buffer_take_string(&out);
}

static bool mean_the_same(const char *a, const char *b)
{
	AUTO_FREE char *left = identity(a), *right = identity(b);

	return strcmp(left, right) == 0;
}

static size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; (text = strchr(text, '\n')); text++)
		count++;
	return count;
}

static void test_defaults(UNUSED void **state)
{
	AUTO(config) config = parse(SET "[set p]\nevents = cs\nby = process\ninterval = 20ms");
	const struct set_config *set = config->sets[0];

	assert_null(config->prometheus);
	assert_true(set->scope == SCOPE_MACHINE && set->by == BY_TOTAL && !set->cpus);
	assert_true(set->export && set->enabled && set->engine == ENGINE_AUTO);
	assert_int_equal(set->interval_usec, USEC_PER_SEC);
	assert_int_equal(set->slots, 0);
	assert_int_equal(set->rotate_usec, 10 * USEC_PER_MSEC);
	assert_int_equal(set->history_usec, 0);
	assert_int_equal(set->history_max_bytes, 16 << 20);
	assert_int_equal(set->max_rows, 10000);
	assert_false(config->sets[1]->export);
	assert_int_equal(config->sets[1]->rotate_usec, 2 * USEC_PER_MSEC);
}

static void test_every_key(UNUSED void **state)
{
	AUTO(config)
	config = parse("[set Web]\n"
	               "events = faults, {cs, \\\n"
	               "  migrations}, {task-clock, cpu-clock}\n"
	               "event.Big = major-faults:u\n"
	               "cgroup = /b//c/, a/*, \"x y\", ./b/c, /, esc\\x2daped\n"
	               "cpus = 4-5\ncpus = 0\nby = cgroup\ninterval = 1.5s\n"
	               "slots = 2\nrotate = 5ms\nhistory = 5m\nhistory-max = 1.5M\n"
	               "max-rows = 7\nexport = no\nengine = bpf\nenabled = no\n"
	               "metric.late = early * 2\nmetric.early = Big / seconds\n"
	               "alert.low = late - 1 < -2.5 for 1min 30s\n");
	static const char *const patterns[] = { ".", "a/*", "b/c", "esc\\x2daped", "x y" };
	static const unsigned groups[] = { 0, 1, 1, 2, 2, 0 }, lines[] = { 2, 2, 3, 3, 3, 4 };
	const double inputs[] = { 0, 0, 0, 0, 0, 0, 4, 8 };
	AUTO(set_config) set = set_config_ref(config->sets[0]);

	config_free(TAKE_PTR(config));
	assert_string_equal(set->name, "Web");
	assert_int_equal(set->events.count, 6);
	assert_string_equal(set->events.events[5].name, "Big");
	for (size_t i = 0; i < 6; i++) {
		assert_int_equal(set->events.events[i].group, groups[i]);
		assert_int_equal(set->event_origins[i].line, lines[i]);
		assert_string_equal(set->event_origins[i].file, "t.conf");
	}
	assert_int_equal(set->n_patterns, ARRAY_SIZE(patterns));
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		assert_string_equal(set->patterns[i], patterns[i]);
	assert_true(set->scope == SCOPE_CGROUP && set->by == BY_CGROUP &&
	            set->engine == ENGINE_BPF);
	assert_true(set->scope_origin.line == 5 && set->cpus_origin.line == 6);
	assert_true(set->cpus->count == 3 && cpu_map_has(set->cpus, 0) &&
	            cpu_map_has(set->cpus, 5));
	assert_true(set->interval_usec == 1500000 && set->slots == 2 && set->rotate_usec == 5000);
	assert_true(set->history_usec == 300000000 && set->history_max_bytes == 1572864);
	assert_true(set->max_rows == 7 && !set->export && !set->enabled);

	assert_string_equal(set->metrics[0].name, "early");
	assert_true(expr_evaluate(set->metrics[1].expr, inputs, 1) == 8);
	assert_true(expr_evaluate(set->alerts[0].expr, inputs, 1) == 7);
	assert_true(!set->alerts[0].above && set->alerts[0].threshold == -2.5);
	assert_int_equal(set->alerts[0].for_usec, 90 * USEC_PER_SEC);
}

static void test_other_spellings_mean_the_same(UNUSED void **state)
{
	static const char clean[] = "[set s]\nevents = cs, faults\nby = cpu\n";
	static const char *const files_alike[] = {
		"\xef\xbb\xbf[set s]\r\nevents = cs, faults\r\nby = cpu\r\n",
		"[set s]\revents = cs, faults\rby = cpu",
		"[SET s]\nEvents = cs, faults\nBY = CPU\n",
		"  [ set \t\"s\" ]  # it's \"here\n\tevents=cs,faults\t\n\n\n\f\n  by\t=cpu \n",
		"; one\n# caf\xe9 \\\n[set s]\nevents = cs, faults # a, b ; \xff\n  ;by = node\nby "
		"= cpu",
		"[set s]\nevents = cs,\nby = cpu\nevents = ,faults,,\n",
		"[set s]\nevents = \\\n cs, \\  \r\n # migrations, \\\n faults \\ # last\n\nby = "
		"cpu \\",
		"[set s]\nevents = \"cs, faults\"\nby = 'cpu'\n",
		"[set s]\nevents = \"cs\", 'faults'\nby = \" cpu \"\n",
		"[set\xc2\xa0s]\nevents\xc2\xa0= cs,\xc2\xa0 faults\n\xef\xbb\xbf"
		"by = cpu\n",
		"[set s]\nevent.cs = context-switches\nEVENT.faults = \"page-faults\"\nby = cpu\n",
		"[set s]\nevents = cs, faults\nby = cpu\ncpus = ALL\ninterval = 1000 ms\nhistory = "
		"off\n"
		"enabled = True\nexport = 1\nhistory-max = 16 MiB\nengine = Auto\n",
	};
	static const char *const pairs[][2] = {
		{ SET "pid = 3, 1, 2", SET "pid = 1 2\npid = 3,3," },
		{ SET "unit = a.service, b*", SET "unit = b* a" },
		{ SET "process = Web Content, x", SET "process = x, 'Web Content' # it's two" },
		{ SET "process = a#b", SET "process = \"a#b\"" },
		{ SET "cgroup = 'a b', c", SET "cgroup = \"a b, c\"" },
		{ SET "by = cgroup", SET "by = cgroup\ncgroup = **" },
		{ SET "cpus = 0-2", SET "cpus = 2, 0\ncpus = 1" },
		{ SET "metric.m = page-faults / 2", SET "metric.m = \"page-faults/2.0\"" },
		{ SET "events = cs:u\nmetric.m = (\"cs:u\")",
		  SET "events = cs:u\nmetric.m = \"cs:u\"" },
		{ SET "events = cs:u\nmetric.m = \"cs:u\" / \"cs:u\"",
		  SET "events = cs:u\nmetric.m = \"\"cs:u\" / 'cs:u'\"" },
		{ SET "alert.a = page-faults > 5 for 2s", SET "alert.a = 'page-faults>5e0 FOR 2'" },
		{ SET "events = box/event=1,umask=2,name=x/, cs",
		  SET "event.x = box/event=1,\\\n umask=2/\nevents = cs" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files_alike); i++)
		if (!mean_the_same(clean, files_alike[i]))
			fail_msg("misread: %s", files_alike[i]);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		if (!mean_the_same(pairs[i][0], pairs[i][1]))
			fail_msg("misread: %s", pairs[i][1]);
}

static void test_every_difference_changes_the_identity(UNUSED void **state)
{
	static const char *const configs[] = {
		SET,
		"[set s]\nevents = faults",
		"[set s]\nevent.page-faults = page-faults:u",
		SET "events = cs, migrations",
		SET "events = {cs, migrations}",
		SET "events = {cs, migrations}:W",
		SET "pid = 1",
		SET "tid = 1",
		SET "process = 1",
		SET "process = 1, 2",
		SET "process = 1 2",
		SET "cgroup = 1",
		SET "cpus = 1",
		SET "by = cpu",
		SET "interval = 2s",
		SET "slots = 1",
		SET "slots = 1\nrotate = 1s",
		SET "history = 1s",
		SET "history-max = 1M",
		SET "max-rows = 1",
		SET "export = no",
		SET "engine = perf",
		SET "enabled = no",
		SET "metric.m = 1",
		SET "metric.m = 2",
		SET "metric.M = 1",
		SET "alert.m = 1 > 1",
		SET "alert.m = 1 < 1",
		SET "alert.m = 1 > 2",
		SET "alert.m = 1 > 1 for 1s",
	};

	for (size_t i = 0; i < ARRAY_SIZE(configs); i++)
		for (size_t j = 0; j < i; j++)
			if (mean_the_same(configs[i], configs[j]))
				fail_msg("taken for the same:\n%s\n%s", configs[i], configs[j]);
}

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
		{ SET "max-rows = 10,000", 3, "in digits alone" },
		{ SET "slots = 0", 3, "from 1 to 1024" },
		{ SET "rotate = 5ms", 3, "nothing without slots" },
		{ SET "cpus = 0, \\\n 3-1", 4, "write 1-3" },
		{ SET "cpus = all\ncpus = 1", 4, "both \"all\" and a list" },
		{ SET "pid = ,", 3, "has no value" },
		{ SET "pid = 1, \\\n\\\n 0", 5, "from 1 up" },
		{ SET "pid = nginx", 3, "\"process\" to match by name" },
		{ SET "tid = 4294967297", 3, "is not a tid" },
		{ SET "pid = 1\ncgroup = a, b", 4, "one kind of target" },
		{ SET "cgroup = /sys/fs/cgroup/a.slice", 3, "write \"a.slice\"" },
		{ SET "cgroup = a/../b", 3, "cannot hold \"..\"" },
		{ SET "cgroup = a/* b/*", 3, "put a comma between" },
		{ SET "unit = system.slice/a.service", 3, "use \"cgroup\" for a path" },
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
		{ SET "events = box/event=1/\nunit = a", 3, "without \"unit\"" },
		{ SET "events = box/event=1/\ncpus = 0", 3, "without \"cpus\"" },
		{ SET "metric.m = 1 + \\\n page-fault\nmetric.n = m", 4,
		  "did you mean \"page-faults\"?" },
		{ SET "metric.m = 1\nmetric.m = 1", 4, "line 3 has it already" },
		{ SET "metric.m = m", 3, "depends on itself;" },
		{ SET "metric.m = n\nmetric.n = m", 4, "depends on itself, through metric.m" },
		{ SET "metric.page-faults = 1", 3, "both a metric and an event" },
		{ SET "alert.a = page-faults", 3, "compares nothing" },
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
		{ "[daemon]\nprometheus = yes", 2, "does not end in a port" },
		{ "[daemon]\nprometheus = 127.0.0.1:65536", 2, "does not end in a port" },
		{ "[daemon]\nprometheus = my-host:9464", 2, "not a numeric address" },
		{ "[daemon]\nprometheus = ::1:9464", 2, "[::1]:9464" },
	};
	AUTO_CLEAR(buffer) lines = { 0 };
	bool good = true;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char place[32];

		config_free(try_parse(cases[i].text, strlen(cases[i].text), &lines));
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

	assert_int_equal(config_parse("t", text, strlen(text), catalog, &config, &problems),
	                 -EINVAL);
	assert_null(config);
	/* Line 2 is held back, since the name that it wants may be in line 6. */
	assert_int_equal(problems.count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < problems.count; i++)
		assert_int_equal(problems.problems[i].line, expected[i]);
}

static void test_targets_rows_and_engines(UNUSED void **state)
{
	/*
	 * For each `by`: 'p' or 'b' where only that engine serves it, '2' for both, '.' for none.
	 */
	static const char *const table[][2] = {
		{ "", "ppppp2bb" },         { "cgroup = a", "22...2.." },
		{ "unit = a", "22...2.." }, { "pid = 1", "p.....pp" },
		{ "tid = 1", "p.....pp" },  { "process = a", "p.....pp" },
	};
	static const char *const engines[][2] = { { "auto", "pb2" },
		                                  { "perf", "p2" },
		                                  { "bpf", "b2" } };
	AUTO_CLEAR(buffer) lines = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		for (unsigned by = BY_TOTAL; by <= BY_THREAD; by++)
			for (size_t j = 0; j < ARRAY_SIZE(engines); j++) {
				AUTO(config) config = NULL;
				char text[128];

				snprintf(text, sizeof(text), SET "%s\nby = %s\nengine = %s",
				         table[i][0], by_name((enum by)by), engines[j][0]);
				config = try_parse(text, strlen(text), &lines);
				if (!config != !strchr(engines[j][1], table[i][1][by]))
					fail_msg("%s\ngives\n%s", text, lines.data);
			}
	config_free(parse(SET "events = box/event=1/\nby = socket"));
	config_free(parse(SET "events = {cs, faults}:W\nslots = 1"));
	/* These fail when the set opens, and only that set. */
	config_free(parse(SET "cpus = 8000\n[set t]\nevents = cs\npid = 2147483647"));
}

static void test_addresses(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "9464", "127.0.0.1:9464" },       { ":1", "127.0.0.1:1" },
		{ "LocalHost:80", "127.0.0.1:80" }, { "\"0.0.0.0:65535\"", "0.0.0.0:65535" },
		{ "[0:0::1]:9464", "[::1]:9464" },  { "off", "none" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(config) config = NULL;
		char text[64];

		snprintf(text, sizeof(text), "[Daemon]\nPrometheus = %s", cases[i][0]);
		config = parse(text);
		assert_string_equal(config->prometheus ?: "none", cases[i][1]);
		assert_int_equal(config->prometheus_origin.line, 2);
	}
}

static void assert_refused(const char *text, size_t size, const char *message)
{
	AUTO_CLEAR(buffer) lines = { 0 };

	assert_null(try_parse(text, size, &lines));
	assert_contains(lines.data, message);
	assert_in_range(count_lines(lines.data), 1, PROBLEM_LIMIT + 1);
}

static void test_presets_combine(UNUSED void **state)
{
	static const char *const wrong[][2] = {
		{ "[set s]\nuse = one rival", "\"one\" and \"rival\" differ on metric.m" },
		{ "[set s]\nuse = bossy", "/bossy.conf:2: a preset holds only" },
		{ "[set s]\nuse = broken", "/broken.conf:3: unknown event" },
	};

	assert_true(mean_the_same("[set s]\nuse = one", "[set s]\nevents = cs, faults\n"
	                                                "metric.m = cs / faults\nalert.a = m > 1"));
	assert_true(
	        mean_the_same("[set s]\nuse = one, rival, one\nevents = {faults, cs}\nmetric.m = 5",
	                      "[set s]\nevents = {faults, cs}\nmetric.m = 5\nalert.a = m > 1"));
	assert_true(mean_the_same("[set s]\nuse = two",
	                          "[set s]\nevents = {faults, migrations}, cs\n"
	                          "metric.m = cs / faults\nalert.a = m > 1"));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_refused(wrong[i][0], strlen(wrong[i][0]), wrong[i][1]);
}

static void test_the_built_in_presets_go_together_on_a_bare_machine(UNUSED void **state)
{
	AUTO(config)
	config = parse("[set s]\nevents = instructions\n\n"
	               "use = system ipc cache branch tlb scheduler memory io power");
	const struct set_config *set = config->sets[0];

	assert_int_equal(set->events.count, 35);
	assert_int_equal(set->n_metrics, 15);
	for (size_t i = 1; i < set->events.count; i++)
		assert_int_equal(set->event_origins[i].line, 4);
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
		{ SET "pid = ", "", ",", TARGET_LIMIT, "at most 65536 targets" },
		{ SET "cgroup = ", "a", ",\\\n", TARGET_LIMIT, "at most 65536 targets" },
	};
	AUTO_CLEAR(buffer) text = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		config_free(parse(repeat(&text, cases[i].start, cases[i].before, cases[i].after,
		                         cases[i].limit)));
		repeat(&text, cases[i].start, cases[i].before, cases[i].after, cases[i].limit + 1);
		assert_refused(text.data, text.size, cases[i].message);
	}
	repeat(&text, SET, "key", " = 1\n", 50000);
	assert_refused(text.data, text.size, "t.conf: too many problems");
	repeat(&text, SET, "# a comment of some length, number ", "\n", INI_SIZE_LIMIT / 32);
	assert_refused(text.data, text.size, "larger than 4 MiB");
}

static void test_the_builder_takes_text_as_it_is(UNUSED void **state)
{
	AUTO_CLEAR(set_builder) builder = { 0 };
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(set_config) set = NULL;
	const struct origin nowhere = { 0 };

	assert_ok(set_builder_start(&builder, "stat", nowhere));
	assert_ok(set_builder_add_events(&builder, catalog, "cs,cs", NULL));
	assert_ok(set_builder_add_events(&builder, catalog, "cs", NULL));
	assert_ok(set_builder_add_target(&builder, SCOPE_CGROUP, "a, \"b\" #c", nowhere, NULL));
	builder.config->by = BY_THREAD;
	assert_int_equal(set_builder_finish(&builder, &set, &problems), -EINVAL);
	assert_contains(problems.problems[0].message, "by = thread does not go with a cgroup");
	builder.config->by = BY_CPU;
	assert_ok(set_builder_finish(&builder, &set, &problems));
	assert_int_equal(set->events.count, 3);
	assert_null(set->event_origins[2].file);
	assert_string_equal(set->patterns[0], "a, \"b\" #c");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_defaults),
		cmocka_unit_test(test_every_key),
		cmocka_unit_test(test_other_spellings_mean_the_same),
		cmocka_unit_test(test_every_difference_changes_the_identity),
		cmocka_unit_test(test_one_mistake_gives_one_message),
		cmocka_unit_test(test_all_mistakes_are_reported_in_order),
		cmocka_unit_test(test_targets_rows_and_engines),
		cmocka_unit_test(test_addresses),
		cmocka_unit_test(test_presets_combine),
		cmocka_unit_test(test_the_built_in_presets_go_together_on_a_bare_machine),
		cmocka_unit_test(test_other_encodings_are_refused_by_name),
		cmocka_unit_test(test_limits),
		cmocka_unit_test(test_the_builder_takes_text_as_it_is),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
