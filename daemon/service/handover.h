/*
 * Keeps the newest parcel in systemd's fd store. A parcel is stored before the one that it replaces
 * is removed, and each has a higher number in its name, so a kill at any instant leaves a whole
 * one.
 */
#pragma once

#include "service/parcel.h"

struct handover;

int handover_new(struct poller *poller, struct handover **ret);

/* Leaves the newest parcel with systemd. */
void handover_free(struct handover *handover);

/* Takes an fd that systemd passed. Whatever it is, it leaves the store with the next parcel. */
int handover_inherit(struct handover *handover, const char *name, int fd);

/*
 * Fills an empty, owning bag from the newest inherited parcel that is whole. -ENOENT if there is
 * no parcel; otherwise it fails as parcel_unpack() did on the newest, with the bag empty.
 */
int handover_unpack(struct handover *handover, struct fdbag *bag);

/* Replaces all that is stored with a parcel of these bags. On failure the old one stays. */
int handover_store(struct handover *handover, const struct fdbag *const *bags, size_t n_bags);
