#include "support/configs.h"

#include <sys/stat.h>

#include "support/test.h"

static char directory[] = "/tmp/counterd-test-XXXXXX";
struct event_catalog *test_catalog;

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

int config_set_up(UNUSED void **state)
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
	               ?: event_catalog_new(directory, &test_catalog);
}

int config_tear_down(UNUSED void **state)
{
	for (size_t i = ARRAY_SIZE(files); i-- > 0;) {
		char path[256];

		make_path(path, sizeof(path), i);
		assert_ok(remove(path));
	}
	event_catalog_free(test_catalog);
	return rmdir(directory);
}

struct config *try_config(const char *text, size_t size, struct buffer *lines)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	struct config *config = NULL;
	int r = config_parse("t.conf", text, size, test_catalog, &config, &problems);

	assert_int_equal(r, problems.count > 0 ? -EINVAL : 0);
	buffer_reset(lines);
	for (size_t i = 0; i < problems.count; i++) {
		problem_format(&problems.problems[i], lines);
		buffer_add_char(lines, '\n');
	}
	assert_non_null(buffer_string(lines));
	return config;
}

struct config *good_config(const char *text)
{
	AUTO_CLEAR(buffer) lines = { 0 };
	struct config *config = try_config(text, strlen(text), &lines);

	if (config)
		return config;
	fail_msg("%s\nis refused: %s", text, lines.data);
	abort();
}

size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; (text = strchr(text, '\n')); text++)
		count++;
	return count;
}

void assert_refused(const char *text, size_t size, const char *message)
{
	AUTO_CLEAR(buffer) lines = { 0 };

	assert_null(try_config(text, size, &lines));
	assert_contains(lines.data, message);
	assert_in_range(count_lines(lines.data), 1, PROBLEM_LIMIT + 1);
}
