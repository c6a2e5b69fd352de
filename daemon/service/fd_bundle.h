/*
 * Any number of fds with their tokens, held as unread messages in a few sockets. systemd then
 * stores only the sockets: given fds one by one it takes quadratic time, and stops answering at a
 * few thousand.
 */
#pragma once

#include "base/fdbag.h"
#include "counter/poller.h"

/* With the default send buffer, each holds some 12,000 fds. */
#define FD_BUNDLE_MAX_SOCKETS 64

/* Start from { 0 }. */
struct fd_bundle {
	int sockets[FD_BUNDLE_MAX_SOCKETS];
	size_t n_sockets;
};

/*
 * Fills an empty bundle with the fds of several bags; close it even on failure. -ETOOMANYREFS if
 * all of this user's bundles together would hold more fds than RLIMIT_NOFILE.
 */
int fd_bundle_pack(struct fd_bundle *bundle, const struct fdbag *const *bags, size_t n_bags);

/*
 * Adds copies of the fds to an owning bag, and leaves the bundle whole for another try. On failure
 * the bag may hold some: -EBADMSG if the bundle is damaged or incomplete, -EPROTONOSUPPORT for an
 * unknown version, -EMFILE if they do not fit in this process.
 */
int fd_bundle_unpack(const struct fd_bundle *bundle, struct fdbag *bag);

/* Off the loop, as it may be the last close of any counter inside. */
void fd_bundle_close(struct fd_bundle *bundle, struct poller *poller);
