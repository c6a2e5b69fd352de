/*
 * A set's recent samples, packed into a ring. It lives in a memfd, so that it can outlast the
 * process.
 */
#pragma once

#include "base/fdbag.h"
#include "set/history_excerpt.h"

struct history;

/*
 * `saved`, if not NULL, is from history_save(), and its samples are taken over, whatever the limits
 * were then. Whoever saved it may still be alive, and stays intact until the first history_add()
 * here. Damaged state gives an empty history. `boot` is from boot_read().
 */
int history_new(uint64_t keep_usec, uint64_t max_bytes, uint64_t boot, struct snapshot *saved,
                struct fdbag *fds, struct history **ret);
void history_free(struct history *history);
DEFINE_AUTO(history, history_free)

/* A saved history as it stands, only to be read. -EBADMSG if nothing is left of it. */
int history_open(struct snapshot *saved, struct fdbag *fds, struct history **ret);

/*
 * Drops the oldest samples as needed. A kill at any point leaves the last history_save() usable.
 * History has no gaps: it starts afresh at a sample that does not follow the last.
 *
 * With -ENOMEM the sample is added without its rows, which it counts as omitted; for that there is
 * always memory after history_reserve() of its layout. With -EMSGSIZE the one sample is larger than
 * max_bytes, and the history is left empty.
 */
int history_add(struct history *history, const struct sample *sample);
int history_reserve(struct history *history, const struct layout *layout);

void history_save(const struct history *history, struct buffer *out);
void history_lend_fds(const struct history *history, struct fdbag *fds);
/* Whether history_new() made a new ring, rather than going on with the saved one. */
bool history_has_new_fd(const struct history *history);

/* Both 0 while it is empty. The oldest is older than keep_usec while it waits for the disk. */
uint64_t history_oldest_seq(const struct history *history);
uint64_t history_newest_seq(const struct history *history);

/* Why the tick before the oldest is not there. The numbers are saved. */
enum history_cut {
	HISTORY_UNCUT,
	HISTORY_CUT_BY_AGE,
	HISTORY_CUT_BY_SIZE,
};

struct history_extent {
	/* When the oldest sample began and the newest ended, on the wall clock as it stands now. */
	uint64_t since_usec, until_usec;
	enum history_cut cut;
	/* The samples from this one on have one clock, which has since been stepped by so much. */
	uint64_t steady_seq;
	int64_t step_usec;
};

/* It must not be empty. */
struct history_extent history_extent(const struct history *history);

const char *history_epoch(const struct history *history);

/* The wall clock as it stands now. It is exactly that of the newest sample, unless it was stepped.
 */
struct wall_clock history_clock_now(const struct history *history);

/*
 * The history as the queue to the disk. While it has a set's `keep`, samples do not expire before
 * they are stored, though they still give way when the ring is full. All this is saved with it.
 */

/* 0 ends the holding. When it begins, all samples that are there count as not stored. */
void history_hold(struct history *history, uint64_t disk_keep_usec);
uint64_t history_disk_keep_usec(const struct history *history);

/* The samples up to this one are stored. */
void history_release(struct history *history, uint64_t seq);

/* The oldest sample that waits for the disk, or 0. All later ones wait too. */
uint64_t history_first_unstored(const struct history *history);

/* The samples from this one on take so much of the ring that they should be stored now. */
bool history_is_filling(const struct history *history, uint64_t seq);

/* From `seq` on: one block of the ring, and more until it has about max_bytes or some thousands. */
int history_copy(const struct history *history, uint64_t seq, size_t max_bytes,
                 struct history_excerpt *ret);

/* About what a sample takes when every row has an exact count of every event, for planning. */
uint64_t history_busy_sample_bytes(size_t n_rows, size_t n_events);

/*
 * The first sample that ended at or after a time, or the newest seq + 1. The time is on the wall
 * clock as it stands now; samples are placed by CLOCK_BOOTTIME, so steps do not disorder them.
 */
uint64_t history_find(const struct history *history, uint64_t realtime_usec);

/* Unpacks samples. It keeps no pointer to a history, so one may be replaced between two reads. */
struct history_reader;

int history_reader_new(struct history_reader **ret);
void history_reader_free(struct history_reader *reader);
DEFINE_AUTO(history_reader, history_reader_free)

/*
 * Quickest for consecutive numbers. The sample has its clock and clock_step_usec, and only the
 * parts and buckets that changed. -ENOENT if it is not there, or no longer.
 */
int history_read(struct history_reader *reader, const struct history *history, uint64_t seq,
                 const struct sample **ret);
