/* The state of the store, what to tell people of it, and the log's account of each change. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "base/error.h"

enum disk_state {
	DISK_OFF,
	DISK_OPENING,
	DISK_STORING,
	DISK_FULL,
	DISK_READ_ONLY,
	DISK_HANGING,
	DISK_FAILED,
	DISK_STATE_COUNT,
};

const char *disk_state_name(enum disk_state state);

static inline bool disk_error_is_full(int r)
{
	return r == -ENOSPC || r == -EDQUOT;
}

struct disk_health {
	enum disk_state state;
	/* Empty while it is opening or storing. */
	struct error reason;
};

#define DISK_OFF_REASON "the daemon has no store; name a folder with \"store\" under [daemon]"

/* How long the thread may be blocked without a break before that counts as a hang. */
#define DISK_HANG_SECONDS 5

/* For a store that has yet to be opened; or, if folder is NULL, for none. */
void disk_health_reset(struct disk_health *health, const char *folder);
void disk_health_note_commit(struct disk_health *health, const char *folder, int r,
                             const struct error *error);
void disk_health_note_hang(struct disk_health *health, const char *folder);
