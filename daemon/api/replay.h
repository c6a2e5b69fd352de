/*
 * Reads a set's history to a subscriber that resumes, a tick at each step. It holds only a
 * position, and looks the set up anew each time, since ticks and reloads go on between the steps.
 */
#pragma once

#include "api/stream.h"

struct replay;

int replay_new(const struct manager *manager, const struct set *set, uint64_t first_seq,
               struct replay **ret);
void replay_free(struct replay *replay);
DEFINE_AUTO(replay, replay_free)

/* Sends at most one reply. When the stream goes live, its replay is freed. */
void replay_step(struct stream *stream);

/* The first tick that the set's ring has, or will have. */
uint64_t replay_first_seq(const struct set *set);

/* Whether the tick after this one is kept, or is the next to come. */
bool replay_can_resume(const struct set *set, const char *epoch, uint64_t after_seq);

/* Ends the call with CursorExpired. */
void replay_refuse(struct varlink_call *call, const struct set *set);

/* Ends a call whose epoch is over: likewise if a set still has the name, or with SetRemoved. */
void replay_lose_epoch(struct varlink_call *call, const struct manager *manager, const char *name);
