/*
 * Keeps the store as current as a restart needs it. State is written before every sample is sent,
 * so no client can have seen more than the next process will know. Fds are handed over a moment
 * after they change, since that takes time in proportion to all of them.
 *
 * Every function takes NULL for a keeper, and then does nothing: there is no store.
 */
#pragma once

#include "manager.h"

struct keeper;

int keeper_new(struct manager *manager, struct store *store, struct keeper **ret);

/* Leaves the counters running for the next process. If the sets were started, stores them first. */
void keeper_free(struct keeper *keeper, bool started);

/* Builds a set from what the last process left of it. -ENOENT if there is nothing usable. */
int keeper_restore(struct keeper *keeper, struct set_config *config, struct set **ret);

void keeper_save(struct keeper *keeper, const struct set *set);
void keeper_forget(struct keeper *keeper, const char *name);

/* Stores every set's state: soon, and the fds if asked; or now, with the fds. */
void keeper_store_soon(struct keeper *keeper, bool fds_too);
void keeper_flush(struct keeper *keeper);
