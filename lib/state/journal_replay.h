/* Makes a plain state of the records of journal.h. */
#pragma once

#include "base/arena.h"
#include "base/snapshot.h"

/* Start from { 0 }. It points into the records. */
struct journal_replay {
	struct replay_table *tables;
	struct snapshot last;
	struct arena arena;
};

void journal_replay_clear(struct journal_replay *replay);

/* Takes the records in order, from a whole one. Both fail with -EBADMSG or -ENOMEM. */
int journal_replay_add(struct journal_replay *replay, struct snapshot record);
int journal_replay_finish(const struct journal_replay *replay, struct buffer *out);
