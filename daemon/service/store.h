/* What outlives the process, in systemd's fd store: each set's state, and the fds it names. */
#pragma once

#include "base/fdbag.h"
#include "counter/poller.h"
#include "service/state_file.h"

struct store;

/* Takes up what the last process left, before the loop runs. *ret is NULL without an fd store. */
int store_new(struct poller *poller, struct store **ret);

/* Leaves everything with systemd, for the next process. */
void store_free(struct store *store);
DEFINE_AUTO(store, store_free)

/*
 * The last whole state written under a name. It is good until the next write of it, and if it came
 * from store_update(), only until another is read. -ENOMEM; -ENOENT if there is none; and -EBADMSG,
 * logged, if it is damaged or of an unknown version.
 */
int store_read(struct store *store, const char *name, struct snapshot *ret);

bool store_has(const struct store *store, const char *name);

/* The version of what store_read() has just given. */
unsigned store_version(const struct store *store, const char *name);

typedef int (*store_visit_fn)(void *userdata, const char *name, struct snapshot state,
                              unsigned version);

/* Each state that can be read, until a call fails. It logs nothing. */
int store_for_each(struct store *store, store_visit_fn visit, void *userdata);

/* The fds that the last process left. The first store_keep() closes those not taken by then. */
struct fdbag *store_inherited_fds(struct store *store);

typedef void (*store_fn)(const void *userdata, struct buffer *out);

/*
 * Atomic against a kill at any instant. With a steady size it makes no system call or allocation.
 * A failure leaves no state under the name.
 */
int store_write(struct store *store, const char *name, store_fn save, const void *userdata);

/* The same through state_file_update(). */
int store_update(struct store *store, const char *name, state_file_fn save, const void *source);

/* Drops the state. Its file stays with systemd, so the next write needs no store_keep(). */
void store_empty(struct store *store, const char *name);

/* Drops the state and its file. */
void store_forget(struct store *store, const char *name);

/*
 * Makes these fds, and the states written so far, the ones that the next process gets. States that
 * were inherited and never written again are dropped. It borrows the fds only during the call, and
 * never waits for systemd. A failure is logged, and leaves the fds that were kept before.
 */
int store_keep(struct store *store, const struct fdbag *fds);

/* The next process gets these fds too, until the next store_keep(). A failure is logged. */
void store_keep_also(struct store *store, const struct fdbag *fds);
