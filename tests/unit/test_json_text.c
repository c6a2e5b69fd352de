/* Whichever of jansson's allocations fails, the text is read right or not at all. */
#include <errno.h>

#include "base/cleanup.h"
#include "base/json_text.h"
#include "support/test.h"

/* The allocation that brings it to 0 fails. */
static size_t countdown;

static void *allocate(size_t size)
{
	if (countdown > 0 && --countdown == 0) {
		errno = ENOMEM;
		return NULL;
	}
	return malloc(size);
}

static void fail_each_allocation(const char *text)
{
	json_auto_t *expected = json_loads(text, 0, NULL);
	int r = -ENOMEM;

	for (size_t n = 1; r == -ENOMEM; n++) {
		json_auto_t *json = NULL;

		countdown = n;
		r = json_parse(text, strlen(text), 0, NULL, &json);
		assert_int_equal(r, TAKE(countdown, 0) > 0 ? 0 : -ENOMEM);
		assert_true(r == 0 ? json_equal(json, expected) : !json);
	}
}

/* Each byte of a token in turn is the one that jansson's buffer has to grow for. */
static void test_a_failed_allocation_changes_no_name_or_number(UNUSED void **state)
{
	char text[200];

	json_set_alloc_funcs(allocate, free);
	for (int length = 1; length < 140; length++) {
		snprintf(text, sizeof(text), "{\"a\": \",\\\",%0*d\", \"then\": 1}", length, 7);
		fail_each_allocation(text);
		snprintf(text, sizeof(text), "[0.%0*d, 2]\n", length, 7);
		fail_each_allocation(text);
	}
}

static void test_a_mistake_is_no_lack_of_memory(UNUSED void **state)
{
	static const char *const texts[] = { "1",    "\"a\"", "[],[]", "[]]",
		                             "[1],", "[[]",   "{} 1",  " " };
	json_error_t problem;
	json_t *json = NULL;

	errno = ENOMEM;
	assert_int_equal(json_parse("[1,\n2]", 5, 0, &problem, &json), -EBADMSG);
	assert_int_equal(problem.line, 2);
	assert_int_equal(json_parse(NULL, 0, 0, NULL, &json), -EBADMSG);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		assert_int_equal(json_parse(texts[i], strlen(texts[i]), 0, &problem, &json),
		                 -EBADMSG);
		assert_true(problem.text[0]);
	}
	assert_null(json);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_failed_allocation_changes_no_name_or_number),
		cmocka_unit_test(test_a_mistake_is_no_lack_of_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
