/* The terms of a measure and the built-in events, against the made-up tracepoints in SYSFS. */
#include "support/test.h"

#include "config/config.h"
#include "event/filter_tree.h"

#define SYSFS "tests/fuzz/sysfs"
#define NO_TRACEFS "tests/unit"

/* Replaces the list. The filter, if there is one, is for the first event. */
static int try_in(const char *sysfs, struct event_list *list, const char *text, const char *filter,
                  struct error *error)
{
	AUTO(event_catalog) catalog = NULL;
	int r;

	event_list_clear(list);
	assert_ok(event_catalog_new(sysfs, &catalog));
	r = event_list_parse(list, catalog, text, error);
	return r < 0 || !filter ? r : event_spec_set_filter(list->events, catalog, filter, error);
}

static struct event_spec *parse(struct event_list *list, const char *text, const char *filter)
{
	struct error error;

	if (try_in(SYSFS, list, text, filter, &error) < 0)
		fail_msg("%s: %s", text, error.message);
	return list->events;
}

static void assert_field(const struct tracepoint_field *field, struct tracepoint_field expected)
{
	assert_string_equal(field->name, expected.name);
	assert_int_equal(field->source, expected.source);
	assert_int_equal(field->type, expected.type);
	assert_int_equal(field->storage, expected.storage);
	assert_int_equal(field->offset, expected.offset);
	assert_int_equal(field->size, expected.size);
}

#define IN_RECORD(name, ...) ((struct tracepoint_field){ name, FIELD_IN_RECORD, __VA_ARGS__ })

static void test_a_sum(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct event_spec *event = parse(&list, "job:begin/sum=bytes,hist,name=b/", "path ~ 'a*'");

	assert_string_equal(event->name, "b");
	assert_int_equal(event->measure->amount, AMOUNT_FIELD);
	assert_field(&event->measure->sum, IN_RECORD("bytes", FIELD_SIGNED, FIELD_SCALAR, 12, 4));
	assert_true(event_spec_is_histogram(event) && !event_spec_is_keyed(event));
	assert_true(!event->unit && event->scale == 1);
	assert_int_equal(event->measure->n_fields, 11);
	assert_field(&event->measure->fields[9],
	             IN_RECORD("list", FIELD_UNSIGNED, FIELD_DATA_LOC, 48, 4));
	assert_field(&event->filter_tree->field,
	             IN_RECORD("path", FIELD_STRING, FIELD_REL_LOC, 32, 4));
	assert_int_equal(event_spec_restrict(event, "u", NULL), 0);
	assert_null(parse(&list, "job:begin/name=plain/", NULL)->measure);
}

static void test_a_time(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct event_spec *event =
	        parse(&list, "job:begin/until=job:end,match=dev+path+cpu/", NULL);
	struct measure *measure = event->measure;

	assert_int_equal(measure->amount, AMOUNT_DURATION);
	assert_string_equal(event->unit, "s");
	assert_true(event->scale == 1e-9);
	assert_string_equal(measure->until->tracepoint, "job:end");
	assert_int_equal(measure->until->parts->attr.config, 9);
	assert_int_equal(measure->n_match, 3);
	assert_field(&measure->match[0][0], IN_RECORD("dev", FIELD_UNSIGNED, FIELD_SCALAR, 8, 4));
	assert_field(&measure->match[1][0], IN_RECORD("dev", FIELD_UNSIGNED, FIELD_SCALAR, 16, 4));
	assert_field(&measure->match[1][1], IN_RECORD("path", FIELD_STRING, FIELD_POINTER, 24, 8));
	assert_int_equal(measure->match[1][2].source, FIELD_CURRENT_CPU);
}

static void test_keys(UNUSED void **state)
{
	const struct tracepoint_field keys[] = {
		IN_RECORD("kind", FIELD_STRING, FIELD_ARRAY, 24, 8),
		IN_RECORD("peer", FIELD_UNSIGNED, FIELD_ARRAY, 36, 4),
		IN_RECORD("mac", FIELD_UNSIGNED, FIELD_ARRAY, 40, 6),
		{ "comm", FIELD_CURRENT_COMM, FIELD_STRING, FIELD_ARRAY, 0, 16 },
		{ "common_pid", FIELD_CURRENT_PID, FIELD_SIGNED, FIELD_SCALAR, 4, 4 },
	};
	AUTO_CLEAR(event_list) list = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct measure *measure;
		char text[128];

		snprintf(text, sizeof(text), "job:begin/key=%s/", keys[i].name);
		measure = parse(&list, text, NULL)->measure;
		assert_true(measure->keyed && measure->key_names && measure->amount == AMOUNT_ONE);
		assert_field(&measure->key, keys[i]);
	}
}

static void test_an_argument_has_its_type_in_a_term_but_not_in_a_filter(UNUSED void **state)
{
	bool big = BYTE_ORDER == BIG_ENDIAN;
	AUTO_CLEAR(event_list) list = { 0 };
	struct event_spec *event =
	        parse(&list, "syscalls:sys_enter_fchmodat/key=dfd,sum=mode/", "dfd == 3");

	assert_field(&event->measure->key,
	             IN_RECORD("dfd", FIELD_SIGNED, FIELD_SCALAR, big ? 20 : 16, 4));
	assert_field(&event->measure->sum,
	             IN_RECORD("mode", FIELD_UNSIGNED, FIELD_SCALAR, big ? 38 : 32, 2));
	assert_field(&event->filter_tree->field,
	             IN_RECORD("dfd", FIELD_UNSIGNED, FIELD_SCALAR, 16, 8));
}

static void test_built_in_events(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct event_spec *events;

	assert_ok(try_in(NO_TRACEFS, &list,
	                 "CPU-Wait,cpu-wait/key=cause,hist/,cgroup-throttled,cgroup-cpu-stall,"
	                 "cgroup-memory-stall,cgroup-io-stall,cgroup-read-bytes,cgroup-write-bytes",
	                 NULL, NULL));
	events = list.events;
	for (size_t i = 0; i < list.count; i++) {
		assert_int_equal(events[i].kind, i < 2 ? EVENT_CPU_WAIT : EVENT_CGROUP);
		assert_string_equal(events[i].unit, i < 6 ? "s" : "B");
		assert_true(events[i].scale == (i < 6 ? 1e-9 : 1));
		assert_true(!events[i].unavailable && events[i].n_parts == 0);
		assert_true(i < 2 ? events[i].measure->amount == AMOUNT_CPU_WAIT
		                  : events[i].cgroup_stat == i - 2);
		assert_int_equal(event_spec_is_keyed(&events[i]), i == 1);
		assert_int_equal(event_spec_is_histogram(&events[i]), i == 1);
	}
}

static void test_mistakes(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "job:begin/sum=kind/", "kind of job:begin is text; it can take dev, bytes, tag" },
		{ "job:begin/sum=comm/", "is text" },
		{ "job:begin/sum=peer/",
		  "needs an integer, but the field peer of job:begin is an" },
		{ "job:begin/key=list/", "an array of varying length" },
		{ "job:begin/key=page/", "at most 224 bytes" },
		{ "job:begin/key=common_flags/", "key= cannot read common_flags" },
		{ "job:begin/until=job:end,match=kind/",
		  "text in job:begin and a number in job:end" },
		{ "job:begin/until=job:end,match=peer/", "match= needs an integer or text" },
		{ "job:begin/until=job:end,match=dev+/", "lacks a field" },
		{ "job:begin/until=job:end,match=a+b+c+d+e/", "at most 4 fields" },
		{ "job:begin/until=job:end,match=dev,tag/", "joined with +" },
		{ "job:begin/match=dev/", "name that with until=" },
		{ "job:begin/key=dev,hist/", "add sum= or until=" },
		{ "job:begin/sum=tag,until=job:end/", "either sum= or until=" },
		{ "job:begin/until=job:*/", "takes one tracepoint" },
		{ "job:begin/until=job:end:u/", "takes one tracepoint" },
		{ "job:begin/until=cs/", "takes one tracepoint" },
		{ "job:begin/key=dev,key=tag/", "\"key\" is repeated" },
		{ "job:begin/sum/", "write sum=FIELD" },
		{ "job:begin/sum=tag,hist=1/", "takes no value" },
		{ "job:begin/summ=tag/", "did you mean \"sum\"?" },
		{ "job:begin/config=1/", "it takes sum=, until=" },
		{ "job:begin/sum=tag/u", "the modifier :u" },
		{ "job:begin:k/owner/", "the modifier :k" },
		{ "{cs,job:begin/key=tag/}:D", "the modifier :D" },
		{ "no:such/hist/", "add sum= or until=" },
		{ "cpu-wait:u", "cannot apply to cpu-wait" },
		{ "cpu-wait/key=comm/", "write key=cause" },
		{ "cpu-wait/sum=x/", "it takes key=cause, hist" },
		{ "cpu-wait/hist,hist/", "is repeated" },
		{ "cgroup-throttled:k", "cannot apply to a cgroup-* event" },
		{ "cgroup-throttled/x/", "takes only name=" },
		{ "cgroup-throttled/hist/", "is for tracepoints" },
		{ "page-faults/key=comm/", "\"key\" is for tracepoints, and page-faults is none" },
		{ "duration_time/hist/", "is for tracepoints" },
		{ "mem:0x1000:w/owner/", "is for tracepoints" },
	};
	AUTO_CLEAR(event_list) list = { 0 };

	/* No machine would take these, so a - excuses none. */
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error error = { "" };
		char text[128];

		snprintf(text, sizeof(text), "-%s", cases[i][0]);
		if (try_in(SYSFS, &list, text, NULL, &error) != -EINVAL)
			fail_msg("%s is not refused: %s", text, error.message);
		assert_contains(error.message, cases[i][1]);
	}
}

static void test_what_this_kernel_lacks_is_a_mistake_unless_optional(UNUSED void **state)
{
	static const char *const cases[][3] = {
		{ "job:begin/sum=byte,key=dev,hist/",
		  "mean \"bytes\"? It has dev, bytes, tag, kind" },
		{ "job:begin/sum=tag,key=nothing_like,hist/", "; it has dev, bytes, tag, kind" },
		{ "job:begin/until=job:end,match=bytes,key=dev,hist/",
		  "job:end has no field \"bytes\"; it has tag, dev, kind, path" },
		{ "job:begin/until=job:ended,key=dev,hist/", "did you mean \"job:end\"?" },
		{ "job:began/until=job:end,key=dev,hist/", "did you mean \"job:begin\"?" },
		{ "job:end/sum=tag,key=dev,hist/", "no field \"bytes\"", "bytes > 1" },
	};
	AUTO_CLEAR(event_list) list = { 0 };
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct event_spec *event;
		char text[128];

		assert_int_equal(try_in(SYSFS, &list, cases[i][0], cases[i][2], &error), -ENOENT);
		assert_contains(error.message, cases[i][1]);
		snprintf(text, sizeof(text), "-%s", cases[i][0]);
		event = parse(&list, text, cases[i][2]);
		assert_contains(event->unavailable, cases[i][1]);
		assert_true(event_spec_is_keyed(event) && event_spec_is_histogram(event));
		assert_true(event->scale == (strstr(text, "until") ? 1e-9 : 1));
	}
	assert_int_equal(try_in(SYSFS, &list, "cpu-wiat/hist/", NULL, &error), -ENOENT);
	assert_contains(error.message, "did you mean \"cpu-wait\"?");
}

static void test_each_match_of_a_glob_is_judged_alone(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct event_spec *events = parse(&list, "-job:*/sum=bytes/", NULL);

	assert_int_equal(list.count, 3);
	assert_string_equal(events[0].name, "job:begin/sum=bytes/");
	assert_null(events[0].unavailable);
	assert_contains(events[1].unavailable, "job:end has no field");
	assert_contains(events[2].unavailable, "job:probe is a probe");
}

static void test_reasons(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };

	assert_contains(parse(&list, "job:begin/until=job:probe/", NULL)->unavailable,
	                "job:probe is a probe");
	assert_ok(try_in(NO_TRACEFS, &list, "sys:one/until=sys:two,match=e,hist/", "f == 1", NULL));
	assert_contains(list.events->unavailable, "tracefs is not mounted");
	assert_true(event_spec_is_histogram(list.events));
	assert_int_equal(try_in(NO_TRACEFS, &list, "sys:one/match=e/", NULL, NULL), -EINVAL);
}

/* It is fine for a plain count. With a measure it is refused for that cause, or fine if NULL. */
static void assert_filter(const char *filter, const char *cause)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct error error = { "" };

	parse(&list, "job:begin", filter);
	assert_int_equal(try_in(SYSFS, &list, "job:begin/owner/", filter, &error),
	                 cause ? -EINVAL : 0);
	assert_contains(error.message, cause ?: "");
}

static void test_the_limits_of_a_filter(UNUSED void **state)
{
	AUTO_CLEAR(buffer) text = { 0 };

	assert_filter("tag.function == schedule", "cannot have .function");
	assert_filter("tag == 1 || !(dev == 1 && cpu & CPUS{1})", "or CPUS{}");
	assert_filter("common_flags & 1", "cannot read common_flags");
	assert_filter("list == 1", "is an array");
	assert_filter("common_pid == 1 && peer == 1 && comm != 'a'", NULL);

	buffer_add_string(&text, "tag == 0");
	for (int i = 2; i <= MEASURE_COMPARISON_LIMIT + 1; i++) {
		buffer_add_string(&text, i % 2 ? " || tag == 1" : " && dev == 1");
		assert_filter(buffer_string(&text),
		              i > MEASURE_COMPARISON_LIMIT ? "at most 32 comparisons" : NULL);
	}
	for (int i = MEASURE_GLOB_LIMIT; i <= MEASURE_GLOB_LIMIT + 1; i++) {
		buffer_reset(&text);
		buffer_printf(&text, "path ~ '![]a-z]\\*?%0*d'", i - 3, 0);
		assert_filter(buffer_string(&text), i > MEASURE_GLOB_LIMIT ? "at most 63" : NULL);
	}
}

static void test_identities(UNUSED void **state)
{
	AUTO_CLEAR(event_list) list = { 0 };
	AUTO_CLEAR(buffer) plain = { 0 };

	parse(&list,
	      "job:begin, job:begin/owner/, job:begin/sum=tag/, job:begin/sum=dev/,"
	      "job:begin/key=tag/, job:begin/key=dev/, job:begin/sum=tag,hist/,"
	      "job:begin/until=job:end/, job:begin/until=sched:sched_switch/,"
	      "job:begin/until=job:end,match=tag/, job:begin/until=job:end,match=tag+dev/,"
	      "job:end/sum=tag/, cpu-wait, cpu-wait/hist/, cpu-wait/key=cause/,"
	      "cgroup-throttled, cgroup-io-stall",
	      NULL);
	for (size_t i = 0; i < list.count; i++)
		for (size_t j = 0; j < list.count; j++)
			assert_int_equal(event_specs_are_alike(&list.events[i], &list.events[j]),
			                 i == j);
	event_spec_identity(list.events, &plain);
	assert_string_equal(buffer_string(&plain), "tracepoint 2/8/0/0/0/000000/00");

	parse(&list, "job:begin/sum=tag,hist/, job:begin/hist,owner,name=x,sum=tag/", NULL);
	assert_int_equal(event_specs_are_alike(&list.events[0], &list.events[1]), 1);
}

/* NULL if it has a mistake. */
static struct config *read_set(const char *keys)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(event_catalog) catalog = NULL;
	struct config *config = NULL;
	char text[256];

	snprintf(text, sizeof(text), "[set s]\nevents = job:end/owner/, job:end/key=tag/\n%s",
	         keys);
	assert_ok(event_catalog_new(SYSFS, &catalog));
	config_parse("t", text, strlen(text), catalog, &config, &problems);
	return config;
}

static void test_owner_alone_is_dropped_where_no_row_could_tell(UNUSED void **state)
{
	static const char *const cases[] = {
		"",           "by = cpu", "by = node\ncpus = 0", "by = cgroup", "by = thread",
		"cgroup = a", "pid = 1",  "unit = a\nby = cpu",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(config) config = read_set(cases[i]);

		assert_int_equal(!config->sets[0]->events.events[0].measure, i < 3);
		assert_non_null(config->sets[0]->events.events[1].measure);
	}
}

static void test_a_measure_takes_no_slot_of_its_group(UNUSED void **state)
{
	AUTO(config)
	config = read_set("slots = 1\nevents = {cpu-wait, cgroup-throttled, job:end/sum=tag/, cs}");

	assert_non_null(config);
	/* In this set, the first is a plain count. */
	assert_null(read_set("slots = 1\nevents = {job:begin/owner/, cs}"));
}

static void test_max_keys(UNUSED void **state)
{
	static const char *const keys[] = { "", "max-keys = 512", "max-keys = 65536" };
	struct buffer identities[ARRAY_SIZE(keys)] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		AUTO(config) config = read_set(keys[i]);

		assert_int_equal(config->sets[0]->max_keys, i < 2 ? 512 : 65536);
		set_config_identity(config->sets[0], &identities[i]);
	}
	assert_string_equal(buffer_string(&identities[0]), buffer_string(&identities[1]));
	assert_string_not_equal(buffer_string(&identities[0]), buffer_string(&identities[2]));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		buffer_clear(&identities[i]);
	assert_null(read_set("max-keys = 0"));
	assert_null(read_set("max-keys = 65537"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_sum),
		cmocka_unit_test(test_a_time),
		cmocka_unit_test(test_keys),
		cmocka_unit_test(test_an_argument_has_its_type_in_a_term_but_not_in_a_filter),
		cmocka_unit_test(test_built_in_events),
		cmocka_unit_test(test_mistakes),
		cmocka_unit_test(test_what_this_kernel_lacks_is_a_mistake_unless_optional),
		cmocka_unit_test(test_each_match_of_a_glob_is_judged_alone),
		cmocka_unit_test(test_reasons),
		cmocka_unit_test(test_the_limits_of_a_filter),
		cmocka_unit_test(test_identities),
		cmocka_unit_test(test_owner_alone_is_dropped_where_no_row_could_tell),
		cmocka_unit_test(test_a_measure_takes_no_slot_of_its_group),
		cmocka_unit_test(test_max_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
