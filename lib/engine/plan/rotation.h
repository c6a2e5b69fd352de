/*
 * Chooses which groups count in each turn, within a budget of slots. The order is shuffled and the
 * turns are jittered, so that a periodic workload cannot stay in step with them. It has no clock
 * and makes no system call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rotation;

/* sizes[i] is how many slots group i takes, from 1 to `slots`. */
int rotation_new(const unsigned *sizes, size_t n_groups, unsigned slots, uint64_t mean_usec,
                 uint64_t seed, struct rotation **ret);
void rotation_free(struct rotation *rotation);

/* Sets active[i] for each group, and returns how long this turn lasts. */
uint64_t rotation_next(struct rotation *rotation, bool *active);
