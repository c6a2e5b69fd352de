/* Turns the targets of a request into those that a set takes. */
#pragma once

#include "stat/request.h"

/*
 * With --for-each-cgroup they become the cgroups that match now, and with -p and -i the threads
 * that there are now. Returns an exit status, and has complained if it is not 0.
 */
int stat_targets_expand(struct stat_request *request);
