#include <fcntl.h>
#include <sys/resource.h>

#include "base/boot.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/fdbag.h"
#include "base/number.h"
#include "base/snapshot.h"
#include "base/suggest.h"
#include "base/text.h"
#include "support/test.h"

static void durations_are_spelt_as_in_systemd(UNUSED void **state)
{
	static const struct {
		const char *text;
		uint64_t usec;
	} good[] = {
		{ "100ms", 100000 },   { "2", 2000000 },
		{ "1.5s", 1500000 },   { " 1h 30 min ", 5400000000 },
		{ "1m30s", 90000000 }, { "250µs", 250 },
		{ ".5MS", 500 },       { "0", 0 },
	};
	static const char *const bad[] = { "",     "ms",     "-1s", "1x",
		                           "1,5s", "1.2.3s", "1M",  "99999999999999w" };
	struct error error;
	uint64_t usec;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_ok(duration_parse(good[i].text, &usec, NULL));
		assert_int_equal(usec, good[i].usec);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_true(duration_parse(bad[i], &usec, &error) < 0);
		assert_contains(error.message, bad[i]);
	}
}

static void numbers_and_durations_read_back(UNUSED void **state)
{
	uint64_t seed = 1, parsed;

	for (int i = 0; i < 2000; i++) {
		uint64_t value = test_random(&seed) >> (i % 64);
		char text[NUMBER_MAX_DIGITS + 1];

		*number_write(text, value) = '\0';
		assert_ok(number_parse(text, 10, &parsed));
		assert_int_equal(parsed, value);
		assert_true(text[0] != '0' || text[1] == '\0');
		assert_ok(duration_parse(duration_format(value / 2).text, &parsed, NULL));
		assert_int_equal(parsed, value / 2);
	}
	assert_ok(number_parse("010", 0, &parsed));
	assert_int_equal(parsed, 10);
	assert_int_equal(number_parse("-1", 10, &parsed), -EINVAL);
	assert_int_equal(number_parse("18446744073709551616", 10, &parsed), -ERANGE);
}

static void any_bytes_become_text(UNUSED void **state)
{
	static const char *const cases[][3] = {
		{ "caf\xc3\xa9", "caf\xc3\xa9", "caf\xc3\xa9" },
		{ "cut\xc3", "cut\\xc3", "cut\\xc3" },
		{ "\xc0\xaf\xed\xa0\x80", "\\xc0\\xaf\\xed\\xa0\\x80",
		  "\\xc0\\xaf\\xed\\xa0\\x80" },
		{ "\033[2J\xc2\x9b", "\033[2J\xc2\x9b", "\\x1b[2J\\xc2\\x9b" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *valid = text_dup_valid(cases[i][0]);
		AUTO_CLEAR(buffer) printable = { 0 };

		text_add_printable(&printable, cases[i][0]);
		assert_string_equal(valid, cases[i][1]);
		assert_string_equal(buffer_string(&printable), cases[i][2]);
	}
}

static void the_nearest_word_is_suggested(UNUSED void **state)
{
	struct suggestion near = { .word = "page-fualt" }, far = { .word = "zebra" };
	static const char *const words[] = { "major-faults", "page-faults", "faults" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		suggestion_offer(&near, words[i]);
		suggestion_offer(&far, words[i]);
	}
	assert_string_equal(near.hint, "; did you mean \"page-faults\"?");
	assert_string_equal(far.hint, "");
}

static void a_cut_snapshot_fails(UNUSED void **state)
{
	AUTO_CLEAR(buffer) out = { 0 };
	size_t section = snapshot_begin_section(&out);

	snapshot_put_string(&out, "name");
	snapshot_end_section(&out, section);
	snapshot_put(&out, 7);
	for (size_t size = 0; size <= out.size; size++) {
		struct snapshot in = { .data = out.data, .size = size };
		struct snapshot inner = snapshot_get_section(&in);
		const char *name = snapshot_get_string(&inner);

		assert_int_equal(snapshot_get(&in), size == out.size ? 7 : 0);
		assert_int_equal(in.failed, size < out.size);
		assert_true(inner.failed ? !name : strcmp(name, "name") == 0);
	}
}

static void a_bag_closes_only_what_it_owns(UNUSED void **state)
{
	struct fdbag borrowing = { 0 }, owning = { .owning = true };
	int fds[2], copy;

	assert_ok(pipe(fds));
	fdbag_add(&borrowing, 9, fds[0]);
	copy = fdbag_take(&borrowing, 9);
	assert_true(copy >= 0 && copy != fds[0]);
	assert_int_equal(fdbag_move(&borrowing, 9), fds[0]);
	assert_int_equal(fdbag_take(&borrowing, 8), -ENOENT);
	fdbag_clear(&borrowing);

	fdbag_add(&owning, 2, fds[0]);
	fdbag_add(&owning, 1, fds[1]);
	assert_int_equal(fdbag_take(&owning, 2), fds[0]);
	assert_false(fdbag_has(&owning, 2));
	fdbag_clear(&owning);
	assert_int_equal(fcntl(fds[1], F_GETFD), -1);
	assert_ok(close(fds[0]));
	assert_ok(close(copy));
}

static void a_lack_of_fds_is_not_taken_for_another_boot(UNUSED void **state)
{
	uint64_t boot = 0, again;
	struct rlimit limit;
	int r;

	assert_ok(boot_read(&boot));
	assert_int_not_equal(boot, 0);
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }));
	r = boot_read(&again);
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
	assert_int_equal(r, -EMFILE);
	assert_ok(boot_read(&again));
	assert_int_equal(again, boot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_are_spelt_as_in_systemd),
		cmocka_unit_test(numbers_and_durations_read_back),
		cmocka_unit_test(any_bytes_become_text),
		cmocka_unit_test(the_nearest_word_is_suggested),
		cmocka_unit_test(a_cut_snapshot_fails),
		cmocka_unit_test(a_bag_closes_only_what_it_owns),
		cmocka_unit_test(a_lack_of_fds_is_not_taken_for_another_boot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
