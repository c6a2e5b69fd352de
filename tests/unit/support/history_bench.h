/* A history beside a record of what went into it. */
#pragma once

#include "base/clock.h"
#include "set/history.h"
#include "support/samples.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define FOREVER USEC_PER_DAY
#define DIGESTS 65536

#define TWO_EVENTS "events = page-faults, task-clock\nmetric.rate = page-faults / seconds"

/* It lives in shared memory, so that a child can add to it. */
struct bench {
	struct test_samples samples;
	struct history *history;
	uint64_t digests[DIGESTS];
	uint64_t times[DIGESTS];
};

struct bench *bench_new(const char *keys, uint64_t keep_usec, uint64_t max_bytes);
void bench_free(struct bench *bench);
DEFINE_AUTO(bench, bench_free)

/* Records a sample without adding it to the history. */
void bench_note(struct bench *bench, const struct sample *sample);
void bench_add(struct bench *bench, const struct sample *sample);
void bench_add_random(struct bench *bench, uint64_t *seed, size_t count, size_t max_rows);

/* Frees the bench's history, and gives it this one. */
void bench_replace(struct bench *bench, struct history *history);

void assert_holds(const struct bench *bench, struct history_reader *reader,
                  const struct history *history, uint64_t seq);

/* Returns how many samples it holds. */
uint64_t assert_intact(const struct bench *bench, const struct history *history);

/* A new history from the file of `from`, and an earlier save of it or one made now. */
struct history *history_restored(const struct history *from, const struct buffer *saved,
                                 uint64_t keep_usec, uint64_t max_bytes);
struct history *history_taken_over(const struct history *from, uint64_t keep_usec,
                                   uint64_t max_bytes);

int history_fd(const struct history *history);
void *shared_memory(size_t size);
