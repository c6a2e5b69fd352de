/*
 * Keeps the newest bundle in systemd's fd store. A bundle is stored before the one that it replaces
 * is removed, and each has a higher number in its name, so a kill at any instant leaves a whole
 * one.
 */
#pragma once

#include "service/fd_bundle.h"

struct fdstore;

int fdstore_new(struct poller *poller, struct fdstore **ret);

/* Leaves the newest bundle with systemd. */
void fdstore_free(struct fdstore *fdstore);

/* Takes an fd that systemd passed. Whatever it is, it leaves the store with the next bundle. */
int fdstore_inherit(struct fdstore *fdstore, const char *name, int fd);

/*
 * Fills an empty, owning bag from the newest inherited bundle that is whole. -ENOENT if there is
 * no bundle; otherwise it fails as fd_bundle_unpack() did on the newest, with the bag empty.
 */
int fdstore_unpack(struct fdstore *fdstore, struct fdbag *bag);

/* Replaces all that is stored with a bundle of these bags. On failure the old one stays. */
int fdstore_replace(struct fdstore *fdstore, const struct fdbag *const *bags, size_t n_bags);

/* Stores a few more fds at once, as an addendum, until the next fdstore_replace() takes effect. */
int fdstore_add(struct fdstore *fdstore, const struct fdbag *bag);
