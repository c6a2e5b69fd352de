/* Joining the rows of a timeline that a person takes for one thing, such as one service. */
#pragma once

#include "view/timeline.h"

/* So many lives of one thing are still a row each. */
#define LIVES_SHOWN 3

/*
 * After the last sample. A cgroup is one row across restarts of the daemon and reboots, though its
 * id changes. One that has had more than LIVES_SHOWN lives is one row for all of them, and so are
 * containers that had one name in turn. Tasks are never joined. A row that a new epoch lacks
 * becomes gone. `interval_usec` is the set's. 0 or -ENOMEM; after a failure, only clear it.
 */
int timeline_join_lives(struct timeline *timeline, uint64_t interval_usec);
