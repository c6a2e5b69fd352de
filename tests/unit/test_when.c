/* Expected times are spelled in UTC, and read by the C library. */
#include "base/clock.h"
#include "support/test.h"
#include "when.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
/* Daylight saving begins and ends at midnight. */
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1"
/* By half an hour, and in the south. */
#define LORD_HOWE "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"

/* A Wednesday; 12:00 in Berlin. */
#define NOON "2026-12-30 11:00:00"

static uint64_t utc(const char *text)
{
	struct tm fields = { 0 };
	const char *rest = text ? strptime(text, "%F %T", &fields) : "";

	assert_non_null(rest);
	return text ? (uint64_t)timegm(&fields) * USEC_PER_SEC + strtoul(rest, NULL, 10) : 0;
}

static struct present at(const char *now)
{
	return (struct present){ utc(now) };
}

static void use_zone(const char *rule)
{
	assert_ok(setenv("TZ", rule, 1));
	tzset();
}

static struct when expect(const char *now, const char *text, const char *expected)
{
	struct error error;
	struct when when;

	if (when_parse(text, at(now), &when, &error) < 0)
		fail_msg("%s", error.message);
	if (when.usec != utc(expected))
		fail_msg("\"%s\" is %.6f s off", text,
		         (double)(int64_t)(when.usec - utc(expected)) / 1e6);
	return when;
}

static void expect_range(const char *now, const char *since, const char *until, const char *start,
                         const char *end)
{
	struct when first, last;
	struct error error;

	if (when_parse_range(since, until, at(now), &first, &last, &error) < 0)
		fail_msg("%s", error.message);
	if (first.usec != utc(start) || last.usec != utc(end))
		fail_msg("at %s, \"%s\" to \"%s\" is not %s to %s", now, since ?: "", until ?: "",
		         start ?: "", end ?: "");
}

static void expect_refusal(const char *now, const char *text, const char *part)
{
	struct error error;
	struct when when;

	if (when_parse(text, at(now), &when, &error) == 0)
		fail_msg("\"%s\" was taken", text);
	assert_contains(error.message, part);
}

static void test_readings_of_the_clock(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "03:12", "2026-12-30 02:12:00" },
		{ "3:12", "2026-12-30 02:12:00" },
		{ " 03:12\r\n", "2026-12-30 02:12:00" },
		{ "03:12:05.5", "2026-12-30 02:12:05 500000" },
		{ "12:00", NOON },
		{ "12:00:01", "2026-12-29 11:00:01" },
		{ "23:50", "2026-12-29 22:50:00" },
		{ "11:30 UTC", "2026-12-29 11:30:00" },
		{ "today", "2026-12-29 23:00:00" },
		{ "today UTC", "2026-12-30 00:00:00" },
		{ "today 13:00", "2026-12-30 12:00:00" },
		{ "Yesterday", "2026-12-28 23:00:00" },
		{ "yesterday 03:12", "2026-12-29 02:12:00" },
		{ "yesterday 24:00", "2026-12-29 23:00:00" },
		{ "tomorrow", "2026-12-30 23:00:00" },
		{ "2026-12-29", "2026-12-28 23:00:00" },
		{ "26-12-29", "2026-12-28 23:00:00" },
		{ "2026-7-4 3:12", "2026-07-04 01:12:00" },
		{ "2026-12-29 03:12:00", "2026-12-29 02:12:00" },
		{ "Tue 2026-12-29 03:12:00 CET", "2026-12-29 02:12:00" },
		{ "tuesday, 2026-12-29  03:12 utc", "2026-12-29 03:12:00" },
		{ "2026-12-29 03:12 CEST", "2026-12-29 01:12:00" },
		{ "2026-12-29 03:12:00 -0500", "2026-12-29 08:12:00" },
		{ "Mon 03:12", "2026-12-28 02:12:00" },
		{ "Wed 13:00", "2026-12-23 12:00:00" },
		{ "Sunday", "2026-12-26 23:00:00" },
		{ "Dec 29 03:12:07", "2026-12-29 02:12:07" },
		{ "Dec 31 03:12:07", "2025-12-31 02:12:07" },
		{ "February 29", "2024-02-28 23:00:00" },
		{ "03:12 yesterday", "2026-12-29 02:12:00" },
		{ "yesterday at 03:12", "2026-12-29 02:12:00" },
		{ "29 Dec 03:12", "2026-12-29 02:12:00" },
		{ "Dec 29, 2025 03:12", "2025-12-29 02:12:00" },
		{ "Dec 29 2025", "2025-12-28 23:00:00" },
		{ "Fri Jul  4 03:12:07 CEST 2025", "2025-07-04 01:12:07" },
		{ "Fri Jul  4 03:12:07 2025", "2025-07-04 01:12:07" },
		{ "Jul 4 03:12 +0100", "2026-07-04 02:12:00" },
		{ "Fri, 04 Jul 2025 03:12:07 GMT", "2025-07-04 03:12:07" },
		{ "04/Jul/2025:03:12:07 -0100", "2025-07-04 04:12:07" },
		{ "2025/07/04 03:12:07", "2025-07-04 01:12:07" },
		{ "2026-12-29T03:12", "2026-12-29 02:12:00" },
		{ "2026-12-29T03", "2026-12-29 02:00:00" },
		{ "2026-12-29T03:12:00Z", "2026-12-29 03:12:00" },
		{ "2026-12-29t03:12:00.25z", "2026-12-29 03:12:00 250000" },
		{ "2026-12-29T03:12:00,123456789+05:30", "2026-12-28 21:42:00 123456" },
		{ "2026-12-29T03:12-08", "2026-12-29 11:12:00" },
		{ "20261229T031205Z", "2026-12-29 03:12:05" },
		{ "@1798513920", "2026-12-29 03:12:00" },
		{ "@1798513920.5", "2026-12-29 03:12:00 500000" },
		{ "@0", "1970-01-01 00:00:00 1" },
		{ "1970-01-01", "1970-01-01 00:00:00 1" },
	};

	use_zone(BERLIN);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_true(expect(NOON, cases[i][0], cases[i][1]).absolute);
}

static void test_distances_from_now(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "now", NOON },
		{ "2h", "2026-12-30 09:00:00" },
		{ "-2h", "2026-12-30 09:00:00" },
		{ "now-2h", "2026-12-30 09:00:00" },
		{ "3600", "2026-12-30 10:00:00" },
		{ "9999999999", "1970-01-01 00:00:00 1" },
		{ "2h ago", "2026-12-30 09:00:00" },
		{ "2 hours ago", "2026-12-30 09:00:00" },
		{ "1h 30min", "2026-12-30 09:30:00" },
		{ "90", "2026-12-30 10:58:30" },
		{ ".5s", "2026-12-30 10:59:59 500000" },
		{ "+3h30min", "2026-12-30 14:30:00" },
		{ "5min left", "2026-12-30 11:05:00" },
		{ "1 month ago", "2026-11-30 00:30:00" },
		{ "-1M", "2026-11-30 00:30:00" },
		{ "-1m", "2026-12-30 10:59:00" },
		{ "1y", "2025-12-30 05:00:00" },
		{ "100 years ago", "1970-01-01 00:00:00 1" },
	};

	use_zone(BERLIN);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_false(expect(NOON, cases[i][0], cases[i][1]).absolute);
}

static void test_a_zone_by_name(UNUSED void **state)
{
	if (access("/usr/share/zoneinfo/America/New_York", R_OK) < 0)
		skip_because("there is no zone database");
	use_zone(BERLIN);
	expect(NOON, "2026-07-04 03:12 America/New_York", "2026-07-04 07:12:00");
	expect(NOON, "07:00 America/New_York", "2026-12-29 12:00:00");
	expect_refusal(NOON, "2026-03-08 02:30 America/New_York", "from 02:00 to 03:00");
	expect_refusal(NOON, "03:12 America", "unknown time zone");
	/* The local zone is back. */
	expect(NOON, "03:12", "2026-12-30 02:12:00");
}

static void test_daylight_saving(UNUSED void **state)
{
	use_zone(BERLIN);
	/* Days of 23 and of 25 hours. */
	expect_range("2026-03-30 10:00:00", "yesterday", "today", "2026-03-28 23:00:00",
	             "2026-03-29 22:00:00");
	expect_range("2026-10-26 10:00:00", "yesterday", "today", "2026-10-24 22:00:00",
	             "2026-10-25 23:00:00");
	expect("2026-03-29 10:00:00", "13:00", "2026-03-28 12:00:00");
	expect("2026-03-29 10:00:00", "1d", "2026-03-28 10:00:00");

	expect_refusal(
	        "2026-03-29 10:00:00", "02:30",
	        "there is no 02:30 on 2026-03-29: the clocks go forward from 02:00 to 03:00");
	expect_refusal(NOON, "2026-03-29 02:00", "there is no 02:00");
	expect(NOON, "2026-03-29 03:00", "2026-03-29 01:00:00");
	expect("2026-03-29 00:30:00", "02:30", "2026-03-28 01:30:00");

	expect_range(NOON, "2026-10-25 02:30", "2026-10-25 02:30", "2026-10-25 00:30:00",
	             "2026-10-25 01:30:00");
	expect_range(NOON, "2026-10-25 02:10 CET", "2026-10-25 02:20 CET", "2026-10-25 01:10:00",
	             "2026-10-25 01:20:00");
	expect(NOON, "2026-10-25 02:30 CEST", "2026-10-25 00:30:00");
	/* At the second 02:10, 02:30 has been. */
	expect("2026-10-25 01:10:00", "02:30", "2026-10-25 00:30:00");
	expect_range("2026-10-25 10:00:00", "02:50", "02:10", "2026-10-25 00:50:00",
	             "2026-10-25 01:10:00");

	use_zone(HAVANA);
	expect("2026-03-08 15:00:00", "today", "2026-03-08 05:00:00");
	expect_range(NOON, "2026-10-31", "2026-11-01", "2026-10-31 04:00:00",
	             "2026-11-01 04:00:00");
	use_zone(LORD_HOWE);
	expect_refusal(NOON, "2026-10-04 02:15", "from 02:00 to 02:30");
}

/* What counterctl prints of a time must lead back to it. */
static void test_every_hour_of_a_year_is_read_as_printed(UNUSED void **state)
{
	static const char *const rules[] = { "UTC0", BERLIN, HAVANA, LORD_HOWE };

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		use_zone(rules[i]);
		for (time_t time = 1767226500; time < 1798761600; time += 3600) {
			struct when when;
			struct tm local;
			char text[64];

			strftime(text, sizeof(text), "%a %F %T %Z", localtime_r(&time, &local));
			assert_ok(when_parse(text, at(NOON), &when, NULL));
			assert_int_equal(when.usec, (uint64_t)time * USEC_PER_SEC);
		}
	}
}

static void test_the_ends_of_a_range_go_together(UNUSED void **state)
{
	static const char *const cases[][5] = {
		{ "2026-12-30 03:15:00", "03:10", "03:20", "2026-12-30 03:10:00",
		  "2026-12-30 03:20:00" },
		{ "2026-12-30 03:05:00", "03:10", "03:20", "2026-12-29 03:10:00",
		  "2026-12-29 03:20:00" },
		{ NOON, "23:50", "00:10", "2026-12-29 23:50:00", "2026-12-30 00:10:00" },
		{ "2026-12-30 00:05:00", "23:50", "00:10", "2026-12-29 23:50:00",
		  "2026-12-30 00:10:00" },
		{ "2026-12-29 23:55:00", "23:50", "00:10", "2026-12-29 23:50:00",
		  "2026-12-30 00:10:00" },
		{ NOON, "2026-12-20 03:10", "03:20", "2026-12-20 03:10:00", "2026-12-20 03:20:00" },
		{ NOON, "03:10", "2026-12-20 03:20", "2026-12-20 03:10:00", "2026-12-20 03:20:00" },
		{ NOON, "3d", "03:20", "2026-12-27 11:00:00", "2026-12-30 03:20:00" },
		{ NOON, "yesterday", "03:20", "2026-12-29 00:00:00", "2026-12-30 03:20:00" },
		{ NOON, "5min", "11:05", "2026-12-30 10:55:00", "2026-12-30 11:05:00" },
		{ NOON, NULL, "13:00", NULL, "2026-12-29 13:00:00" },
		{ NOON, "03:10", NULL, "2026-12-30 03:10:00", NULL },
		{ NOON, NULL, NULL, NULL, NULL },
	};
	struct when since, until;
	struct error error;

	use_zone("UTC0");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_range(cases[i][0], cases[i][1], cases[i][2], cases[i][3], cases[i][4]);
	assert_true(when_parse_range("1min", "2min", at(NOON), &since, &until, &error) < 0);
	assert_string_equal(error.message, "--since must be longer ago than --until");
	assert_true(when_parse_range("today", "yesterday", at(NOON), &since, &until, &error) < 0);
	assert_string_equal(error.message, "--since must be earlier than --until");
	assert_true(when_parse_range("03:10", "soon", at(NOON), &since, &until, &error) < 0);
	assert_contains(error.message, "--until: \"soon\" is not a time");
}

static void test_a_time_just_after_the_end_of_a_file_is_of_that_day(UNUSED void **state)
{
	static const char *const cases[][4] = {
		{ "23:59", NULL, "2026-12-31 23:59:00", NULL },
		{ "00:10", NULL, "2027-01-01 00:10:00", NULL },
		{ "Jan 1 00:10", NULL, "2027-01-01 00:10:00", NULL },
		{ "00:59", NULL, "2026-12-31 00:59:00", NULL },
		{ NULL, "23:59", NULL, "2026-12-31 23:59:00" },
		{ "3d", "23:59", "2026-12-28 23:58:00", "2026-12-31 23:59:00" },
		{ "00:20", "2027-01-01 00:10", "2026-12-31 00:20:00", "2027-01-01 00:10:00" },
		{ "today", "now", "2026-12-31 00:00:00", "2026-12-31 23:58:00" },
	};
	const struct present end = { utc("2026-12-31 23:58:00"), true };
	struct when since, until;

	use_zone("UTC0");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_ok(when_parse_range(cases[i][0], cases[i][1], end, &since, &until, NULL));
		assert_int_equal(since.usec, utc(cases[i][2]));
		assert_int_equal(until.usec, utc(cases[i][3]));
	}
}

static void test_mistakes_are_named(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "", "write it like 03:12" },
		{ "teatime", "\"teatime\" is not a time; write it like 03:12" },
		{ "-", "is not a time" },
		{ "@", "is not a time" },
		{ "03:", "is not a time" },
		{ "12/29/2026", "is not a time" },
		{ "29.12.2026", "\"2026-12-29 03:12:00\"" },
		{ "5 fortnights", "nor a duration" },
		{ "-2h ago", "nor a duration" },
		{ "25:00", "from 00:00:00 to 23:59:59" },
		{ "03:60", "from 00:00:00 to 23:59:59" },
		{ "03:123", "cannot read \"3\"" },
		{ "3:12pm", "24-hour clock" },
		{ "Tue Dec 29 03:12:00 PM UTC 2026", "24-hour clock" },
		{ "0312", "as 03:12" },
		{ "20261229", "as 2026-12-29" },
		{ "1798513920", "as @1798513920" },
		{ "1798513920.25", "as @1798513920" },
		{ "1798513920000", "as @1798513920" },
		{ "1798513920000000", "as @1798513920" },
		{ "10/11/12", "is not a time" },
		{ "29 Feb 2026", "no such day" },
		{ "2026-02-29", "no such day" },
		{ "2026-29-12", "year-month-day" },
		{ "Feb 30", "no such day" },
		{ "1969-12-31", "before 1970" },
		{ "Mon 2026-12-29", "2026-12-29 is a Tuesday, not a Monday" },
		{ "yesterday noon", "cannot read \"noon\"" },
		{ "03:12 Mars/Olympus", "unknown time zone \"Mars/Olympus\"" },
		{ "03:12 +25:00", "unknown time zone" },
		{ "@1798513920000", "@ takes seconds" },
		{ "99999999999999d", "too long" },
	};
	char text[300] = { 0 };

	use_zone(BERLIN);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_refusal(NOON, cases[i][0], cases[i][1]);
	expect_refusal(NOON, memset(text, '1', sizeof(text) - 1), "too long for a time");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_readings_of_the_clock),
		cmocka_unit_test(test_distances_from_now),
		cmocka_unit_test(test_a_zone_by_name),
		cmocka_unit_test(test_daylight_saving),
		cmocka_unit_test(test_every_hour_of_a_year_is_read_as_printed),
		cmocka_unit_test(test_the_ends_of_a_range_go_together),
		cmocka_unit_test(test_a_time_just_after_the_end_of_a_file_is_of_that_day),
		cmocka_unit_test(test_mistakes_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
