/* Whichever of jansson's allocations fails, the text is read right or not at all. */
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

static void test_a_failed_allocation_changes_no_name_or_number(UNUSED void **state)
{
	static const char *const texts[] = {
		"{\"name\": \"a name that outgrows the buffer for tokens twice\", \"then\": 1}",
		"[1798900656434638123, 2]",
	};

	json_set_alloc_funcs(allocate, free);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		json_auto_t *expected = json_loads(texts[i], 0, NULL);
		int r = -ENOMEM;

		for (size_t n = 1; r == -ENOMEM; n++) {
			json_auto_t *json = NULL;

			countdown = n;
			r = json_parse(texts[i], strlen(texts[i]), 0, NULL, &json);
			assert_int_equal(r, TAKE(countdown, 0) > 0 ? 0 : -ENOMEM);
			assert_true(r == 0 ? json_equal(json, expected) : !json);
		}
	}
}

static void test_a_mistake_is_no_lack_of_memory(UNUSED void **state)
{
	json_error_t problem;
	json_t *json = NULL;

	errno = ENOMEM;
	assert_int_equal(json_parse("[1,\n2]", 5, 0, &problem, &json), -EBADMSG);
	assert_int_equal(problem.line, 2);
	assert_int_equal(json_parse(NULL, 0, 0, NULL, &json), -EBADMSG);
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
