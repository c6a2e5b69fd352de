/*
 * A running set: its engine, its timer, and the sample that each tick makes.
 *
 * A set is never changed in place. Reload and restart alike save the old one and build a new one
 * from what was saved, which takes over the counters that it still wants.
 */
#pragma once

#include "base/fdbag.h"
#include "config/set_basis.h"
#include "engine/host.h"
#include "set/alerts.h"
#include "set/history.h"
#include "set/sample.h"
#include "state/format.h"
#include "state/journal.h"

struct set;

/* Any may be NULL. They come from the loop, and must not free the set. */
struct set_ops {
	/* The timer has fired. After a no, the interval goes on, and nothing is lost. */
	bool (*may_tick)(void *userdata);
	/* The sample is in history by now. */
	void (*tick)(void *userdata, struct set *set, const struct sample *sample);
	alert_fn alert;
	/* Once: all that existed at the start is counting, or has its reason. */
	void (*ready)(void *userdata, struct set *set);
	/* The set should be saved before its next tick; and it may have opened or closed fds. */
	void (*changed)(void *userdata, struct set *set, bool fds_too);
	/* The set must be saved before this returns. */
	void (*save)(void *userdata, struct set *set);
	/* Its ticks have become longer than its interval, or are back at it; as in struct pace_ops.
	 */
	void (*pace_changed)(void *userdata, struct set *set);
};

/* From set_save() and set_lend_fds(), in a version of state/format.h. fds may be NULL. */
struct saved_set {
	struct snapshot bytes;
	unsigned version;
	struct fdbag *fds;
};

/*
 * `saved` may be NULL. Nothing is changed until set_start(), so the saved set may live on if the
 * new one is freed before the loop runs again.
 * A set that cannot count is no error: it is `failed`. Damaged state is -EBADMSG.
 */
int set_new(struct host *host, struct set_config *config, const struct set_ops *ops, void *userdata,
            const struct saved_set *saved, struct set **ret);
void set_start(struct set *set, bool paused);
void set_free(struct set *set);
DEFINE_AUTO(set, set_free)

/*
 * For a set whose successor is about to start: lets go of the counters that it took, as it lends
 * them.
 */
void set_disown_fds(struct set *set, struct fdbag *successor_fds);

/* Brings what set_save() will write up to date. No sample is the different for it. */
void set_collect(struct set *set);

/* While it cannot, the state and the fds that it was made from are still the ones to go on from. */
bool set_can_be_saved(const struct set *set);
void set_save(const struct set *set, struct journal *journal);
void set_lend_fds(const struct set *set, struct fdbag *fds);

const struct set_config *set_config(const struct set *set);
struct layout *set_layout(const struct set *set);
struct alerts *set_alerts(const struct set *set);
/* NULL if it keeps none. */
const struct history *set_history(const struct set *set);
/* The same history, for whoever stores its samples. A set with `keep` always has one. */
struct history *set_queue(const struct set *set);
/* On the monotonic clock; 0 while it has not begun to tick. */
uint64_t set_interval_start(const struct set *set);
/* Of the last tick; 0 before the first. */
uint64_t set_seq(const struct set *set);
bool set_is_ready(const struct set *set);
bool set_is_enabled(const struct set *set);
/* Whether its ticks cost too much for its interval, and so are longer. */
bool set_is_slowed(const struct set *set, struct error *why);

/* What the row with that key counts. -ENOENT if there is none, or its target has ended. */
int set_find_row(struct set *set, const char *key, struct row_target *ret);

/* An estimate of the bytes that its rows take. */
size_t set_memory(const struct set *set);

/* A fresh, partial reading, which changes nothing that a tick reports. NULL when out of memory. */
const struct sample *set_read(struct set *set);

/* Ends the interval now, as the timer would. */
void set_tick(struct set *set);

/* Once it is ready: ends this interval by that monotonic time. Later ticks go on from there. */
void set_hasten(struct set *set, uint64_t deadline_usec);

/* Both are all or nothing, and have taken effect on return. */
int set_enable(struct set *set, bool enabled);
int set_pause(struct set *set, bool paused);

/* The strings are good until the loop runs again. */
struct set_status {
	/* "counting", "unmatched", "disabled", "paused" or "failed". */
	const char *state;
	/* Why it failed, or what else people should know; or NULL. */
	const char *reason;
	/* For a failed set, the line to blame. */
	struct origin origin;
	bool failed;
	/* Its target has matched nothing yet, whatever its state. */
	bool unmatched;
	/* "perf" or "bpf". */
	const char *engine;
	bool on_bpf;
	/* It would have used BPF, and could not. */
	bool fell_back;
	/* On BPF, it shares these with other sets. */
	size_t fds;
	size_t rows;
	size_t omitted_rows;
	uint64_t late_ticks;
	/* Its interval, or a multiple of it while its ticks cost too much for that. */
	uint64_t effective_interval_usec;
};

struct event_status {
	/* "counting", "disabled", "paused", "unscheduled", "unsupported", "denied" or "failed". */
	const char *state;
	/* A sentence, or NULL. */
	const char *reason;
};

struct set_status set_status(struct set *set);
struct event_status set_event_status(const struct set *set, size_t event);
