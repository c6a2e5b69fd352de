/*
 * A set's recent samples, packed into a ring. It lives in a memfd, so that it can outlast the
 * process.
 */
#pragma once

#include "base/fdbag.h"
#include "set/sample.h"

struct history;

/*
 * `saved`, if not NULL, is from history_save(), and its samples are taken over, whatever the limits
 * were then. Whoever saved it may still be alive, and stays intact until the first history_add()
 * here. Damaged state gives an empty history.
 */
int history_new(uint64_t keep_usec, uint64_t max_bytes, struct snapshot *saved, struct fdbag *fds,
                struct history **ret);
void history_free(struct history *history);

/*
 * Drops the oldest samples as needed. A kill at any point leaves the last history_save() usable.
 * History has no gaps: it starts afresh at a sample that does not follow the last, and is left
 * empty by a failure. -EMSGSIZE if this one sample is larger than max_bytes.
 */
int history_add(struct history *history, const struct sample *sample);

void history_save(const struct history *history, struct buffer *out);
void history_lend_fds(const struct history *history, struct fdbag *fds);

/* Both 0 while it is empty. */
uint64_t history_oldest_seq(const struct history *history);
uint64_t history_newest_seq(const struct history *history);

/* About what a sample takes when every row has an exact count of every event, for planning. */
uint64_t history_busy_sample_bytes(size_t n_rows, size_t n_events);

/*
 * The first sample that ended at or after a time, or the newest seq + 1. The time is on the wall
 * clock as it stands now; samples are placed by the monotonic clock, so steps do not disorder them.
 */
uint64_t history_find(const struct history *history, uint64_t realtime_usec);

/* Unpacks samples. It keeps no pointer to a history, so one may be replaced between two reads. */
struct history_reader;

int history_reader_new(struct history_reader **ret);
void history_reader_free(struct history_reader *reader);
DEFINE_AUTO(history_reader, history_reader_free)

/*
 * Quickest for consecutive numbers. The sample has only the parts and buckets that changed. -ENOENT
 * if it is not there, or no longer.
 */
int history_read(struct history_reader *reader, const struct history *history, uint64_t seq,
                 const struct sample **ret);
