/*
 * libcounterd: a client of the counterd daemon. Link with `pkg-config --cflags --libs libcounterd`.
 *
 * Errors     A function that can fail returns a negative errno, and writes its outputs only on
 *            success. The library never prints, and never raises SIGPIPE.
 * Ownership  The caller owns connections and replies. Samples, rows and strings belong to their
 *            reply and last as long as it does, even if the connection is closed first.
 * Threads    There is no shared state. Use a connection, or a reply with all that belongs to it,
 *            from one thread at a time.
 * Blocking   Only counterd_wait() blocks.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef COUNTERD_H
#define COUNTERD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct counterd;
struct counterd_reply;
struct counterd_sample;
struct counterd_row;

/* Connections */

/* $COUNTERD_SOCKET, or else the system daemon's socket. */
const char *counterd_default_socket(void);

/* A NULL path is the default socket. -EAGAIN if the daemon's queue of new clients is full. */
int counterd_connect(const char *path, struct counterd **ret);

/* Ends any call in progress. Takes NULL. */
void counterd_close(struct counterd *connection);

/* For an event loop: when it is readable, call counterd_receive() until that returns 0. */
int counterd_fd(const struct counterd *connection);

/*
 * While on, counterd_subscribe(), counterd_open_set() and counterd_history() ask the daemon to
 * leave out idle rows, which is cheaper for both sides. The library puts them back, so samples are
 * as without it; only counterd_reply_json() and counterd_row_changed() tell the difference. It does
 * the same for a counterd_call() that has "changedOnly":true.
 */
void counterd_use_changed_only(struct counterd *connection, bool on);

/* Calls. A connection carries one at a time: until its last reply is taken, another is -EBUSY. */

/* A fresh reading. */
int counterd_read(struct counterd *connection, const char *set);

/*
 * A stream of samples, each merged from at least interval_usec of ticks. With an epoch, it starts
 * in the set's history, behind after_seq. 0, NULL, 0 gives every tick from now on.
 */
int counterd_subscribe(struct counterd *connection, const char *set, uint64_t interval_usec,
                       const char *epoch, uint64_t after_seq);

/*
 * The samples of a set that the daemon makes for this call, and drops when the connection closes.
 * config is the lines of one set, without its header. They amend the configured set `like`, whose
 * target `row` narrows to the row with that key; these two may be NULL.
 */
int counterd_open_set(struct counterd *connection, const char *config, const char *like,
                      const char *row);

/* Past samples, by the wall clock. Each number may be 0, for no bound or no merging. */
int counterd_history(struct counterd *connection, const char *set, uint64_t since_usec,
                     uint64_t until_usec, uint64_t step_usec);

/* Asks for a stream of replies. */
#define COUNTERD_MORE 1U

/* Any method, such as "io.counterd.List". parameters is a JSON object as text, or NULL. */
int counterd_call(struct counterd *connection, const char *method, const char *parameters,
                  unsigned flags);

/*
 * Returns 1 with a reply, which may hold an error, or 0 if none has come yet. A failure is final:
 * -ECONNRESET when the daemon has closed the connection, -EBADMSG or -EMSGSIZE when the peer does
 * not speak the protocol, or -ENOMEM.
 */
int counterd_receive(struct counterd *connection, struct counterd_reply **ret);

/* Likewise, but waits up to timeout_msec, or for ever if that is negative. -EINTR is not final. */
int counterd_wait(struct counterd *connection, int timeout_msec, struct counterd_reply **ret);

/* Replies */

/* Takes NULL. */
void counterd_reply_free(struct counterd_reply *reply);

/* The whole message, exactly as it came. */
const char *counterd_reply_json(const struct counterd_reply *reply);

/* A name such as "io.counterd.NoSuchSet", or NULL. */
const char *counterd_reply_error(const struct counterd_reply *reply);

/* Whether more replies to the same call follow. */
bool counterd_reply_continues(const struct counterd_reply *reply);

/* The ticks before this sample that were dropped because the reader was too slow. */
uint64_t counterd_reply_skipped(const struct counterd_reply *reply);

/* NULL if it has none. */
const struct counterd_sample *counterd_reply_sample(const struct counterd_reply *reply);

/* Samples */

const char *counterd_sample_set(const struct counterd_sample *sample);
/* Changes whenever sequence numbers and totals start again. */
const char *counterd_sample_epoch(const struct counterd_sample *sample);
/* Rises when a reload changes the set. */
uint64_t counterd_sample_generation(const struct counterd_sample *sample);
/* The first and last tick covered. They differ only in a merged sample. */
uint64_t counterd_sample_first_seq(const struct counterd_sample *sample);
uint64_t counterd_sample_seq(const struct counterd_sample *sample);
/* The wall clock at the interval's end. */
uint64_t counterd_sample_time_usec(const struct counterd_sample *sample);
uint64_t counterd_sample_duration_usec(const struct counterd_sample *sample);
/* It is from counterd_read(), and covers the time since the last tick. */
bool counterd_sample_partial(const struct counterd_sample *sample);
uint64_t counterd_sample_omitted_rows(const struct counterd_sample *sample);
/* Whether rows may be missing, beyond the omitted ones. */
bool counterd_sample_incomplete(const struct counterd_sample *sample);
/* How many targets match now. -ENODATA for the whole machine, and while they are being found. */
int counterd_sample_targets(const struct counterd_sample *sample, uint64_t *ret);

/* These give NULL past the end. The names are those that occur in any row. */
const struct counterd_row *counterd_sample_row(const struct counterd_sample *sample, size_t index);
const char *counterd_sample_event(const struct counterd_sample *sample, size_t index);
const char *counterd_sample_metric(const struct counterd_sample *sample, size_t index);

/* What the rows leave over of the machine, without its idle time; NULL if the set has none. */
const struct counterd_row *counterd_sample_remainder(const struct counterd_sample *sample);

/* Rows. Keys, names and labels are valid UTF-8, but may hold control characters. */

const char *counterd_row_key(const struct counterd_row *row);
/* NULL unless the row is a process or a thread. */
const char *counterd_row_name(const struct counterd_row *row);
/* Such as "cgroup" or "pid" of a process or a thread; NULL where unknown. */
const char *counterd_row_label(const struct counterd_row *row, const char *label);
/* Tells apart rows that had the same key; 0 if it has none. */
uint64_t counterd_row_id(const struct counterd_row *row);
/* Its target has ended, and these are the final counts. */
bool counterd_row_gone(const struct counterd_row *row);
/* False if the daemon left it out as idle. See counterd_use_changed_only(). */
bool counterd_row_changed(const struct counterd_row *row);

/* In the kernel's unit. -ENOENT if there is no such event, -ENODATA if it was not measured. */
int counterd_row_delta(const struct counterd_row *row, const char *event, uint64_t *ret);
int counterd_row_total(const struct counterd_row *row, const char *event, uint64_t *ret);

/* The measured share of the interval: 1 for all of it, below 1 for an estimate, 0 for none. */
double counterd_row_coverage(const struct counterd_row *row, const char *event);
/* Whether the delta may lack counts. It is exact if this is false and its coverage is 1. */
bool counterd_row_incomplete(const struct counterd_row *row, const char *event);
/* Whether the total holds an estimate, or may lack counts. */
bool counterd_row_estimated(const struct counterd_row *row, const char *event);
/* Why there is no delta, such as "unsupported"; or NULL. */
const char *counterd_row_reason(const struct counterd_row *row, const char *event);

/* -ENODATA if it has no value in this row. */
int counterd_row_metric(const struct counterd_row *row, const char *metric, double *ret);

/*
 * Parts, of an event with key=. They add up to its value. A reading from counterd_read() has all of
 * them; any other sample has only those that changed.
 */

/* Its name, which may hold control characters; NULL past the end. They are in no useful order. */
const char *counterd_row_part(const struct counterd_row *row, const char *event, size_t index);
/* These fail as the event's own do. A part that is left out has a delta of 0, and no total. */
int counterd_row_part_delta(const struct counterd_row *row, const char *event, const char *part,
                            uint64_t *ret);
int counterd_row_part_total(const struct counterd_row *row, const char *event, const char *part,
                            uint64_t *ret);
/* Whether this delta was divided among the parts by estimate. */
bool counterd_row_parts_sampled(const struct counterd_row *row, const char *event);
/* Whether some of the total was. */
bool counterd_row_parts_estimated(const struct counterd_row *row, const char *event);

/* Buckets, of an event with hist. They count occurrences, and are left out as parts are. */

/* Its inclusive upper bound in the kernel's unit, the lowest first. -ENOENT past the end. */
int counterd_row_bucket(const struct counterd_row *row, const char *event, size_t index,
                        uint64_t *ret_bound);
int counterd_row_bucket_delta(const struct counterd_row *row, const char *event, uint64_t bound,
                              uint64_t *ret);
int counterd_row_bucket_total(const struct counterd_row *row, const char *event, uint64_t bound,
                              uint64_t *ret);

/*
 * Summaries: merged samples from history that know their peaks. These also work on a single tick,
 * which is its own peak. On any other merged sample they take the whole as one tick.
 */

bool counterd_sample_summary(const struct counterd_sample *sample);
/* What to add to its times, for the wall clock as it stands now. */
int64_t counterd_sample_clock_step_usec(const struct counterd_sample *sample);

/* When the row's first tick in the sample began, and when its last one ended. */
uint64_t counterd_row_since_usec(const struct counterd_row *row);
uint64_t counterd_row_until_usec(const struct counterd_row *row);

/* The time that the delta covers: divide by it for a mean rate. 0 if there is no delta. */
uint64_t counterd_row_counted_usec(const struct counterd_row *row, const char *event);

/* What the total gained beyond the delta, after the first tick that had one. 0 but in a summary. */
uint64_t counterd_row_late_delta(const struct counterd_row *row, const char *event);

/* The delta, length and end of the first tick with the highest rate. Fails as a delta does. */
int counterd_row_peak(const struct counterd_row *row, const char *event, uint64_t *ret_delta,
                      uint64_t *ret_duration_usec, uint64_t *ret_time_usec, bool *ret_estimated);
int counterd_row_metric_peak(const struct counterd_row *row, const char *metric, double *ret_value,
                             uint64_t *ret_time_usec, bool *ret_estimated);

/* The end of the first tick that hit the highest bucket; 0 if there are no buckets. */
uint64_t counterd_row_largest_time_usec(const struct counterd_row *row, const char *event);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
