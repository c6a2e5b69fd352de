#include <fnmatch.h>

#include "base/cleanup.h"
#include "support/test.h"
#include "target/glob.h"

static void test_paths(UNUSED void **state)
{
	static const struct {
		const char *pattern, *path;
		bool matches, below;
	} cases[] = {
		{ "a/*.service", "a/b.service", true, false },
		{ "a/*.service", "a/b/c.service", false, false },
		{ "a/*.service", "a", false, true },
		{ "a/*.service", "ab", false, false },
		{ "a/**", "a", false, true },
		{ "a/**", "a/b/c", true, true },
		{ "a/**.scope", "a/b/c.scope", true, true },
		{ "a/**/b", "a/b", true, true },
		{ "a/**/b", "a/x/y/b", true, true },
		{ "a/**/b", "a/xb", false, true },
		{ "**/**/b", "b", true, true },
		{ "a**/b", "ab", false, true },
		{ "a\\x2d*", "a\\x2db", true, false },
		{ "a\\*", "a*", false, false },
		{ "a?b", "a/b", false, false },
		{ "a[!x]b", "a/b", false, false },
		{ "caf?", "café", true, false },
		{ "[à-ü]", "é", true, false },
		{ "a?", "a\xff", true, false },
		{ "a[", "a[", true, false },
		{ "[]]", "]", true, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (glob_match(cases[i].pattern, cases[i].path) != cases[i].matches ||
		    glob_match_below(cases[i].pattern, cases[i].path) != cases[i].below)
			fail_msg("%s on %s", cases[i].pattern, cases[i].path);
}

static void test_commands(UNUSED void **state)
{
	assert_true(glob_match_command("kworker*", "kworker/0:1"));
	assert_true(glob_match_command("systemd-journald", "systemd-journal"));
	assert_true(glob_match_command("systemd-journald*", "systemd-journal"));
	assert_true(glob_match_command("éééééééééé", "ééééééé\xc3"));
	assert_false(glob_match_command("systemd-journald", "systemd-journa"));
	assert_false(glob_match_command("*nginx", "systemd-journal"));
}

static void random_text(char *out, size_t size, const char *const *pieces, size_t count,
                        uint64_t *seed)
{
	*out = '\0';
	for (size_t n = test_random(seed) % (size / 4); n > 0; n--)
		out = stpcpy(out, pieces[test_random(seed) % count]);
}

static void test_agrees_with_fnmatch(UNUSED void **state)
{
	static const char *const pieces[] = { "a", "b", "/", "\\", "*", "?", "[ab]", "[!a]" };
	uint64_t seed = 7;
	size_t matched = 0;

	for (int i = 0; i < 100000; i++) {
		char pattern[28], path[28];
		bool expected;

		random_text(pattern, sizeof(pattern), pieces, ARRAY_SIZE(pieces), &seed);
		random_text(path, sizeof(path), pieces, 4, &seed);
		expected = glob_match(pattern, path);
		if (!strstr(pattern, "**") &&
		    expected != (fnmatch(pattern, path, FNM_PATHNAME | FNM_NOESCAPE) == 0))
			fail_msg("%s on %s", pattern, path);
		matched += expected;
		/* No directory on the way to a match may be passed over. */
		for (char *slash; expected && (slash = strrchr(path, '/')) && slash[1];) {
			*slash = '\0';
			assert_true(glob_match_below(pattern, path));
		}
	}
	assert_true(matched > 1000);
}

static void test_does_not_backtrack(UNUSED void **state)
{
	char pattern[202] = "", path[4001] = "";

	for (size_t i = 0; i < 200; i++)
		pattern[i] = i % 2 ? 'a' : '*';
	pattern[200] = 'b';
	memset(path, 'a', sizeof(path) - 1);
	assert_false(glob_match(pattern, path));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_paths),
		cmocka_unit_test(test_commands),
		cmocka_unit_test(test_agrees_with_fnmatch),
		cmocka_unit_test(test_does_not_backtrack),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
