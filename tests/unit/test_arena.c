#include <stdalign.h>

#include "base/arena.h"
#include "base/cleanup.h"
#include "support/test.h"

/* The sanitizers see an array that runs over its chunk, and a chunk that is not freed. */
static void arrays_are_zeroed_aligned_and_apart(UNUSED void **state)
{
	static const char zeros[3 * 20000];
	AUTO_CLEAR(arena) arena = { 0 };
	unsigned char *arrays[255];
	size_t sizes[ARRAY_SIZE(arrays)];
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++) {
		/* Now and then one is larger than a chunk. */
		size_t count = test_random(&seed) % (i % 16 == 0 ? sizeof(zeros) / 3 : 100);

		sizes[i] = 3 * count;
		arrays[i] = arena_new(&arena, count, 3);
		assert_non_null(arrays[i]);
		assert_int_equal((uintptr_t)arrays[i] % alignof(max_align_t), 0);
		assert_memory_equal(arrays[i], zeros, sizes[i]);
		memset(arrays[i], (int)i + 1, sizes[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
		for (size_t at = 0; at < sizes[i]; at++)
			assert_int_equal(arrays[i][at], i + 1);
	assert_false(arena.failed);
}

/* Decoders take NULL for a failure. */
static void an_empty_array_is_not_null(UNUSED void **state)
{
	AUTO_CLEAR(arena) arena = { 0 };

	assert_non_null(arena_new(&arena, 0, 8));
	assert_non_null(arena_new(&arena, SIZE_MAX, 0));
	assert_false(arena.failed);
}

static void a_failure_lasts_until_the_arena_is_cleared(UNUSED void **state)
{
	/* The product wraps to 0, or would when it is rounded up. */
	static const size_t huge[][2] = { { SIZE_MAX / 2 + 1, 2 }, { 1, SIZE_MAX } };
	AUTO_CLEAR(arena) arena = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(huge); i++) {
		assert_non_null(arena_new(&arena, 1, 1));
		assert_null(arena_new(&arena, huge[i][0], huge[i][1]));
		assert_null(arena_new(&arena, 1, 1));
		assert_true(arena.failed);
		arena_clear(&arena);
		assert_false(arena.failed);
		assert_null(arena.chunks);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arrays_are_zeroed_aligned_and_apart),
		cmocka_unit_test(an_empty_array_is_not_null),
		cmocka_unit_test(a_failure_lasts_until_the_arena_is_cleared),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
