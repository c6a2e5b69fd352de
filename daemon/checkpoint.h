/*
 * Keeps the store as current as a restart needs it. State is written before every sample is sent,
 * so no client can have seen more than the next process will know. Fds go to systemd a moment
 * after they change, since that takes time in proportion to all of them.
 *
 * Every function takes NULL for a checkpoint, and then does nothing: there is no store.
 */
#pragma once

#include "service/store.h"
#include "set_table.h"

struct checkpoint;

/* The store and the table must outlive it. */
int checkpoint_new(struct event_base *base, struct store *store, const struct set_table *table,
                   struct checkpoint **ret);

/* Leaves the counters running for the next process. If the sets were started, stores them first. */
void checkpoint_free(struct checkpoint *checkpoint, bool started);

/* Takes up the BPF core that the last process left, before any set is made. */
int checkpoint_restore_host(struct checkpoint *checkpoint);

/* Builds a set from what the last process left of it. -ENOENT if there is nothing usable. */
int checkpoint_restore(struct checkpoint *checkpoint, struct set_config *config, struct set **ret);

/*
 * Gives systemd the new rings of these sets at once; any set may be NULL. Call it before their
 * first save: after a kill, a state whose ring systemd lacks has no history.
 */
void checkpoint_keep_new_rings(struct checkpoint *checkpoint, struct set *const *sets,
                               size_t n_sets);

void checkpoint_save(struct checkpoint *checkpoint, const struct set *set);
void checkpoint_forget(struct checkpoint *checkpoint, const char *name);

/* Stores every set's state: soon, and the fds if asked; or now, with the fds. */
void checkpoint_store_soon(struct checkpoint *checkpoint, bool fds_too);
void checkpoint_flush(struct checkpoint *checkpoint);
