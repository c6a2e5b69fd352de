/* The "did you mean" of a `cgroup` or `unit` set that matches nothing. */
#pragma once

#include "base/suggest.h"
#include "config/set_config.h"

/* Offers the paths or unit names that exist, up to a bound. Safe on any thread. */
void cgroup_suggest(const struct set_config *config, struct suggestion *suggestion);
