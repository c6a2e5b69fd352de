#include "support/test.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "service/state_file.h"

#define LARGEST (1 << 20)

static struct state_file *reopen(const struct state_file *file)
{
	struct state_file *copy;

	assert_ok(state_file_open(dup(state_file_fd(file)), &copy));
	return copy;
}

static size_t size_of(const struct state_file *file)
{
	struct stat status;

	assert_ok(fstat(state_file_fd(file), &status));
	return (size_t)status.st_size;
}

/* The state of a round: its number in every word, at a size that now and then leaps. */
static size_t fill(uint64_t *words, uint64_t round)
{
	uint64_t seed = round;
	size_t count = 1 + test_random(&seed) % ((size_t)8 << (round < 28 ? round / 2 : 14));

	for (size_t i = 0; i < count; i++)
		words[i] = round;
	return count * sizeof(*words);
}

/* Word by word, so that a draft outgrows its place halfway. */
static int write_drafted(struct state_file *file, const uint64_t *words, size_t size)
{
	AUTO_CLEAR(buffer) draft = state_file_draft(file);

	for (size_t i = 0; i < size / sizeof(*words); i++)
		snapshot_put(&draft, words[i]);
	return state_file_write(file, draft.data, draft.size);
}

static void test_a_reader_gets_the_last_write_at_any_size(UNUSED void **state)
{
	AUTO_FREE uint64_t *words = malloc(LARGEST);
	AUTO(state_file) file = NULL;
	struct snapshot read;

	assert_ok(state_file_new("web", &file));
	assert_int_equal(state_file_read(file, &read), -ENOENT);
	for (uint64_t round = 0; round < 60; round++) {
		size_t size = fill(words, round) - round % 8;
		AUTO(state_file) next = NULL;

		assert_ok(state_file_write(file, words, size));
		next = reopen(file);
		assert_string_equal(state_file_name(next), "web");
		assert_ok(state_file_read(next, &read));
		assert_int_equal(read.size, size);
		assert_memory_equal(read.data, words, size);
	}
	assert_true(size_of(file) < 5 * LARGEST);
	state_file_empty(file);
	assert_int_equal(state_file_read(file, &read), -ENOENT);
}

static void write_for_ever(struct state_file *file, uint64_t *words, volatile uint64_t *done)
{
	for (uint64_t round = 1; write_drafted(file, words, fill(words, round)) == 0; round++)
		*done = round;
	_exit(1);
}

static void test_a_kill_leaves_the_last_write_or_the_one_in_hand(UNUSED void **state)
{
	volatile uint64_t *done =
	        mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	AUTO_FREE uint64_t *words = malloc(LARGEST);
	uint64_t seed = 1;

	for (int i = 0; i < 200; i++) {
		AUTO(state_file) file = NULL;
		AUTO(state_file) next = NULL;
		struct snapshot read;
		uint64_t round;
		int status;
		pid_t child;

		assert_ok(state_file_new("web", &file));
		assert_ok(state_file_write(file, words, fill(words, *done = 0)));
		child = fork();
		assert_true(child >= 0);
		if (child == 0)
			write_for_ever(file, words, done);
		usleep(test_random(&seed) % 4000);
		kill(child, SIGKILL);
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFSIGNALED(status));

		next = reopen(file);
		assert_ok(state_file_read(next, &read));
		memcpy(&round, read.data, sizeof(round));
		assert_in_range(round, *done, *done + 1);
		assert_int_equal(read.size, fill(words, round));
		assert_ok(memcmp(read.data, words, read.size));
	}
	munmap((void *)done, 8);
}

static void test_no_flipped_bit_gives_other_contents(UNUSED void **state)
{
	static const char older[] = "published before",
	                  newer[] = "a state of more than one block, and a tail";
	AUTO(state_file) file = NULL;
	size_t refused = 0, size;
	char *bytes;

	assert_ok(state_file_new("web", &file));
	assert_ok(state_file_write(file, older, sizeof(older)));
	assert_ok(state_file_write(file, newer, sizeof(newer)));
	size = size_of(file);
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, state_file_fd(file), 0);
	for (size_t bit = 0; bit < size * 8; bit++) {
		struct snapshot read;

		bytes[bit / 8] ^= 1 << bit % 8;
		if (state_file_read(file, &read) == 0)
			assert_string_equal(read.data, newer);
		else
			refused++;
		bytes[bit / 8] ^= 1 << bit % 8;
	}
	/* The contents, their three words, and the word that points to them. */
	assert_int_equal(refused, (sizeof(newer) + 4 * sizeof(uint64_t)) * 8);
	munmap(bytes, size);
}

static void test_other_files_are_refused(UNUSED void **state)
{
	static const off_t sizes[] = { 0, 100, 4368, 5000 };
	struct state_file *file;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		int fd = memfd_create("other", 0);

		assert_ok(ftruncate(fd, sizes[i]));
		assert_int_equal(state_file_open(fd, &file), -EBADMSG);
		assert_int_equal(close(fd), -1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_reader_gets_the_last_write_at_any_size),
		cmocka_unit_test(test_a_kill_leaves_the_last_write_or_the_one_in_hand),
		cmocka_unit_test(test_no_flipped_bit_gives_other_contents),
		cmocka_unit_test(test_other_files_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
