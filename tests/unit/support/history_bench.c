#include "support/history_bench.h"

#include <sys/mman.h>

#include "support/test.h"

void bench_free(struct bench *bench)
{
	test_samples_clear(&bench->samples);
	history_free(bench->history);
	munmap(bench, sizeof(*bench));
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_true(memory != MAP_FAILED);
	return memory;
}

struct bench *bench_new(const char *keys, uint64_t keep_usec, uint64_t max_bytes)
{
	struct bench *bench = shared_memory(sizeof(*bench));

	test_samples_start(&bench->samples, keys);
	assert_ok(history_new(keep_usec, max_bytes, TEST_BOOT, NULL, NULL, &bench->history));
	return bench;
}

void bench_note(struct bench *bench, const struct sample *sample)
{
	bench->digests[sample->seq % DIGESTS] = test_sample_digest(sample);
	bench->times[sample->seq % DIGESTS] = sample->time_usec;
}

void bench_add(struct bench *bench, const struct sample *sample)
{
	bench_note(bench, sample);
	assert_ok(history_add(bench->history, sample));
	assert_int_equal(history_newest_seq(bench->history), sample->seq);
}

void bench_add_random(struct bench *bench, uint64_t *seed, size_t count, size_t max_rows)
{
	while (count-- > 0)
		bench_add(bench, test_samples_random(&bench->samples, seed, max_rows));
}

void assert_holds(const struct bench *bench, struct history_reader *reader,
                  const struct history *history, uint64_t seq)
{
	const struct sample *sample = NULL;

	assert_ok(history_read(reader, history, seq, &sample));
	assert_int_equal(test_sample_digest(sample), bench->digests[seq % DIGESTS]);
}

uint64_t assert_intact(const struct bench *bench, const struct history *history)
{
	uint64_t oldest = history_oldest_seq(history), newest = history_newest_seq(history);
	AUTO(history_reader) reader = NULL;
	const struct sample *sample;

	assert_ok(history_reader_new(&reader));
	for (uint64_t seq = oldest; seq > 0 && seq <= newest; seq++)
		assert_holds(bench, reader, history, seq);
	assert_int_equal(history_read(reader, history, oldest - 1, &sample), -ENOENT);
	assert_int_equal(history_read(reader, history, newest + 1, &sample), -ENOENT);
	return newest ? newest - oldest + 1 : 0;
}

struct history *history_restored(const struct history *from, const struct buffer *saved,
                                 uint64_t keep_usec, uint64_t max_bytes)
{
	struct snapshot in = { saved->data, saved->size };
	AUTO_CLEAR(fdbag) fds = { 0 };
	struct history *history = NULL;

	history_lend_fds(from, &fds);
	assert_ok(history_new(keep_usec, max_bytes, TEST_BOOT, &in, &fds, &history));
	return history;
}

struct history *history_taken_over(const struct history *from, uint64_t keep_usec,
                                   uint64_t max_bytes)
{
	AUTO_CLEAR(buffer) saved = { 0 };

	history_save(from, &saved);
	return history_restored(from, &saved, keep_usec, max_bytes);
}

void bench_replace(struct bench *bench, struct history *history)
{
	history_free(bench->history);
	bench->history = history;
}

int history_fd(const struct history *history)
{
	AUTO_CLEAR(fdbag) fds = { 0 };

	history_lend_fds(history, &fds);
	return fds.entries[0].fd;
}
