/*
 * perf's side-band records, for what neither /proc nor the connector can tell.
 *
 * At the exec of a setuid, setgid or unreadable file, or one with capabilities, the kernel takes a
 * task's counters away. It records that as an exit, between the exec and the first mapping of the
 * program, so it shows however soon the task has gone. The record of an exec also has the new name.
 * That of a fork has the process that the counters are inherited from, which with CLONE_PARENT is
 * not the parent.
 *
 * Records are read when something else wakes the daemon, or a ring fills, and so come late.
 */
#pragma once

#include "counter/poller.h"
#include "target/open_request.h"
#include "target/task/fd_share.h"

enum side_band_kind {
	SIDE_BAND_FORK,
	SIDE_BAND_EXEC,
	SIDE_BAND_RENAME,
	/* It follows the SIDE_BAND_EXEC at which the counters were taken away. */
	SIDE_BAND_DETACH,
	/* Records are missing. */
	SIDE_BAND_LOST,
};

struct side_band_record {
	enum side_band_kind kind;
	pid_t pid, tid;
	/* Of a fork. */
	pid_t forker;
	/* Of an exec or a rename. */
	char name[16];
};

/* The events that bring the records of some tasks and their descendants. Start from { 0 }. */
struct side_band_follower {
	struct fd_share *share;
	int *fds;
	size_t count, capacity;
};

struct side_band;

/*
 * With the privilege it has the records of every task, and otherwise of those that it follows.
 * `filling` is called when they should be read. NULL only when out of memory.
 */
struct side_band *side_band_new(struct poller *poller, struct fd_share *share,
                                event_callback_fn filling, void *userdata);
void side_band_free(struct side_band *band);

bool side_band_has_every_task(const struct side_band *band);

/* From now on some task's records may be missing at any time, with no SIDE_BAND_LOST to say so. */
bool side_band_has_failed(const struct side_band *band);

/* Call it before the counters are opened on the same tasks. */
void side_band_follow(struct side_band *band, const struct open_request *request,
                      struct side_band_follower *follower);
void side_band_follower_clear(struct side_band_follower *follower);

void side_band_add_cpu(struct side_band *band);

/* The oldest record, or false if there is none. It makes no system call. */
bool side_band_read(struct side_band *band, struct side_band_record *ret);
