#include <math.h>

#include "base/buffer.h"
#include "config/expr_parser.h"
#include "support/test.h"

static const char *const names[] = { "a",       "b",      "cache-misses", "cycles:u", "msr/tsc/",
	                             "missing", "zero",   "l2.hits",      "4k-pages", "größe",
	                             "lacking", "max",    "wait",         "count",    "p99",
	                             "mean",    "io:size" };
static const enum expr_name_kind kinds[ARRAY_SIZE(names)] = {
	[1] = EXPR_METRIC, [12] = EXPR_HISTOGRAM, [13] = EXPR_HISTOGRAM, [16] = EXPR_HISTOGRAM
};
static const double inputs[] = { 6,  3,  50, 7,  11, NAN, 0, 13, 17, 19, EXPR_UNSUPPORTED,
	                         23, 60, 29, 31, 37, 0 };

static double count(UNUSED const struct expr_histograms *histograms, size_t index)
{
	return inputs[index] > 0 ? (double)index : 0;
}

/* It answers with the share that was asked for. */
static double percentile(const struct expr_histograms *histograms, size_t index, unsigned share)
{
	return count(histograms, index) > 0 ? (double)share : NAN;
}

static double evaluate(const char *text)
{
	struct error error = { "" };
	AUTO(expr) expr = NULL;

	if (expr_parse(text, names, ARRAY_SIZE(names), &expr, &error) < 0)
		fail_msg("%s: %s", text, error.message);
	return expr_evaluate(expr, inputs, &(struct expr_histograms){ count, percentile }, 0.5);
}

static void test_values(UNUSED void **state)
{
	static const struct {
		const char *text;
		double value;
	} cases[] = {
		{ "a + b * 2", 12 },
		{ "(a + b) * 2", 18 },
		{ "a - b - 1", 2 },
		{ "a / b / 2", 1 },
		{ "a/b*2+1", 5 },
		{ "-a * -b", 18 },
		{ "a - -b", 9 },
		{ "+a", 6 },
		{ "10-a", 4 },
		{ "(a)-(b)", 3 },
		{ "cache-misses / SECONDS", 100 },
		{ "\"cycles:u\" + 'msr/tsc/'", 18 },
		{ "l2.hits + 4k-pages + größe", 49 },
		{ "1e3 + 2.5E-1 + .5 + 0x10", 1016.75 },
		{ "\ta\t", 6 },
		{ "min(a, b) + MAX(a, b, 50) * 2", 103 },
		{ "max(0,b - a) - min (1,max(a,2))", -1 },
		{ "max(max, 1) + max", 46 },
		{ "or_zero(lacking) + or_zero('cycles:u')", 7 },
		{ "count(wait) + COUNT( 'io:size' )", 12 },
		{ "mean(wait)", 5 },
		{ "min(wait) + p0(wait)", 0 },
		{ "max(wait)", 1e6 },
		{ "max(wait, 1) + min(max(wait), 2)", 62 },
		{ "p100(wait)", 1e6 },
		{ "p5(wait) + p05(wait)", 1e5 },
		{ "P50 (wait)", 5e5 },
		{ "p9(wait)", 9e4 },
		{ "p99(wait)", 990000 },
		{ "p999(wait)", 999000 },
		{ "p99.9(wait)", 999000 },
		{ "p9995(wait)", 999500 },
		{ "p999999(wait)", 999999 },
		{ "p2.5(wait)", 25000 },
		{ "count + p99 + mean + count(count)", 110 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (evaluate(cases[i].text) != cases[i].value)
			fail_msg("%s is %g", cases[i].text, evaluate(cases[i].text));
	assert_false(signbit(evaluate("-zero")));
}

static void test_what_is_missing_or_infinite_is_absent(UNUSED void **state)
{
	static const char *const cases[] = {
		"missing",         "0 * missing",      "a / zero",        "zero / zero",
		"1 / (a / zero)",  "1e308 * 1e308",    "lacking",         "max(0, missing)",
		"min(lacking, 0)", "or_zero(missing)", "mean('io:size')", "p50('io:size')",
		"max('io:size')"
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_true(isnan(evaluate(cases[i])));
}

static void test_mistakes(UNUSED void **state)
{
	static const struct {
		const char *text;
		size_t offset;
		const char *message;
	} cases[] = {
		{ "", 0, "ends where a name" },
		{ "a +", 3, "ends where a name" },
		{ "a b", 2, "found \"b\" where +, -, *, / or the end" },
		{ "(a", 2, "or \")\" should be" },
		{ "a)", 1, "found \")\"" },
		{ "a % b", 2, "found \"% b\"" },
		{ "1 + cache-miss", 4, "did you mean \"cache-misses\"?" },
		{ "a / second", 4, "did you mean \"seconds\"?" },
		{ "A", 0, "did you mean \"a\"?" },
		{ "instructions", 0, "add it to \"events\"" },
		{ "a-b", 0, "needs spaces, as in \"a - b\"" },
		{ "cache-misses-1", 0, "as in \"cache-misses - 1\"" },
		{ "cache-misses- a", 0, "needs spaces" },
		{ "a / cycles:u", 4, "needs quotes; write \"cycles:u\"" },
		{ "msr/tsc/ / a", 0, "needs quotes; write \"msr/tsc/\"" },
		{ "\"cycles:k\"", 0, "did you mean \"cycles:u\"?" },
		{ "\"cycles:u", 0, "never closed" },
		{ "a * 1,000", 4, "write it like 50000" },
		{ "50k", 0, "write it like 50000" },
		{ "1e999", 0, "cannot read the number" },
		{ "inf", 0, "unknown name" },
		{ "max(a)", 4, "or give it a second value" },
		{ "max(a + 1)", 9, "a second value" },
		{ "max(1)", 5, "a second value" },
		{ "max(wiat)", 4, "did you mean \"wait\"?" },
		{ "1 + p99(a)", 8,
		  "p99() needs a histogram, and the event \"a\" has none; add the term hist" },
		{ "mean(b)", 5, "\"b\" is a metric; name an event with the term hist" },
		{ "count(seconds)", 6, "is the interval" },
		{ "count()", 6, "an event's name" },
		{ "count(wiat)", 6, "did you mean \"wait\"?" },
		{ "count(io:size)", 6, "needs quotes; write \"io:size\"" },
		{ "p99(wait * 2)", 9, "\")\"" },
		{ "p500(wait)", 0, "cannot read the percentile \"p500\"; write it like" },
		{ "p1000(wait)", 0, "cannot read the percentile" },
		{ "p050(wait)", 0, "cannot read the percentile" },
		{ "p100.1(wait)", 0, "cannot read the percentile" },
		{ "p9999999(wait)", 0, "at most four decimals" },
		{ "p9.(wait)", 0, "cannot read the percentile" },
		{ "p9.9.9(wait)", 0, "cannot read the percentile" },
		{ "median(wait)", 0, "unknown function \"median\"; there are min" },
		{ "max(a, b", 8, "\")\"" },
		{ "max(a, 1,000)", 7, "write it like 50000" },
		{ "or_zero(a + b)", 10, "\")\"" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error error = { "" };
		struct expr *expr = NULL;
		size_t offset;

		assert_true(expr_parse_located(cases[i].text, names, kinds, ARRAY_SIZE(names),
		                               &expr, &error, &offset) < 0);
		assert_null(expr);
		assert_contains(error.message, cases[i].message);
		assert_int_equal(offset, cases[i].offset);
	}
}

static const char *repeat(struct buffer *out, const char *before, const char *after, size_t count)
{
	buffer_reset(out);
	for (size_t i = 0; i < count; i++)
		buffer_add_string(out, before);
	buffer_add_string(out, "1+1*1");
	for (size_t i = 0; i < count; i++)
		buffer_add_string(out, after);
	return buffer_string(out);
}

static void test_limits(UNUSED void **state)
{
	AUTO_CLEAR(buffer) text = { 0 };
	struct expr *expr;

	/* These shapes need the deepest stack. */
	assert_true(evaluate(repeat(&text, "1+1*max(0,", ")", EXPR_DEPTH_LIMIT)) ==
	            EXPR_DEPTH_LIMIT + 2);
	assert_true(evaluate(repeat(&text, "1+1*(", ")", EXPR_DEPTH_LIMIT)) ==
	            EXPR_DEPTH_LIMIT + 2);
	assert_true(evaluate(repeat(&text, "1+", "", 2000)) == 2002);
	assert_int_equal(
	        expr_parse(repeat(&text, "(", ")", EXPR_DEPTH_LIMIT + 1), NULL, 0, &expr, NULL),
	        -E2BIG);
	assert_int_equal(expr_parse(repeat(&text, "-", "", 1000000), NULL, 0, &expr, NULL), -E2BIG);
	assert_int_equal(expr_parse(repeat(&text, "1+", "", 1000000), NULL, 0, &expr, NULL),
	                 -E2BIG);
}

/* Writes a random expression with no more parentheses than it needs, and returns its value. */
static double generate(struct buffer *out, uint64_t *seed, unsigned depth, unsigned binding)
{
	unsigned choice = test_random(seed) % 4, own = choice / 2 * 2;
	double left, right;

	if (depth == 0 || test_random(seed) % 5 == 0) {
		buffer_printf(out, "\"%s\"", names[choice]);
		return inputs[choice];
	}
	buffer_add_string(out, own < binding ? "(" : "");
	left = generate(out, seed, depth - 1, own);
	buffer_add_char(out, "+-*/"[choice]);
	right = generate(out, seed, depth - 1, own + 1);
	buffer_add_string(out, own < binding ? ")" : "");
	if (choice == 3)
		return right != 0 ? left / right : NAN;
	return choice == 2 ? left * right : left + (choice ? -right : right);
}

static void test_random_expressions_agree_with_c(UNUSED void **state)
{
	for (uint64_t round = 0; round < 3000; round++) {
		AUTO_CLEAR(buffer) text = { 0 };
		uint64_t seed = round;
		double expected = generate(&text, &seed, 5, 0);
		double value = evaluate(buffer_string(&text));

		if (isnan(expected) ? !isnan(value) : value != expected)
			fail_msg("%s is %g, not %g", text.data, value, expected);
	}
}

static void test_identity_and_use(UNUSED void **state)
{
	static const char *const reversed[] = { "b", "a" };
	AUTO(expr) plain = NULL;
	AUTO(expr) respelt = NULL;
	AUTO(expr) other = NULL;

	assert_ok(expr_parse("a / b * 100", names, ARRAY_SIZE(names), &plain, NULL));
	assert_ok(expr_parse("('a'/b)*1e2", reversed, 2, &respelt, NULL));
	assert_ok(expr_parse("a / (b * 100)", names, 2, &other, NULL));
	assert_string_equal(expr_identity(plain), expr_identity(respelt));
	assert_string_not_equal(expr_identity(plain), expr_identity(other));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_int_equal(expr_uses(plain, i), i < 2);
}

static bool are_identical(const char *a, const char *b)
{
	AUTO(expr) first = NULL;
	AUTO(expr) second = NULL;

	assert_ok(expr_parse(a, names, ARRAY_SIZE(names), &first, NULL));
	assert_ok(expr_parse(b, names, ARRAY_SIZE(names), &second, NULL));
	assert_true(expr_uses(first, 12) && !expr_uses(first, 0));
	return strcmp(expr_identity(first), expr_identity(second)) == 0;
}

static void test_identity_of_histogram_functions(UNUSED void **state)
{
	assert_true(are_identical("p999(wait)", "p99.90('wait')"));
	assert_true(are_identical("max(wait)", "p100(wait)"));
	assert_false(are_identical("p99(wait)", "p999(wait)"));
	assert_false(are_identical("p99(wait)", "p99(count)"));
	assert_false(are_identical("count(wait)", "mean(wait)"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_values),
		cmocka_unit_test(test_what_is_missing_or_infinite_is_absent),
		cmocka_unit_test(test_mistakes),
		cmocka_unit_test(test_limits),
		cmocka_unit_test(test_random_expressions_agree_with_c),
		cmocka_unit_test(test_identity_and_use),
		cmocka_unit_test(test_identity_of_histogram_functions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
