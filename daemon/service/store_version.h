/*
 * The format of all that one process leaves for the next: bundles, state files, whatever any save
 * function writes, the history ring, and the BPF programs' maps.
 *
 * Raise it with any change to the layout or the meaning of one of those, once the present number
 * has been released. An upgrade must lose nothing, so every released version stays readable: the
 * change that raises the number also passes the saved version to the readers that differ, and
 * adds a recording to tests/state.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STORE_VERSION 1

static inline bool store_version_is_known(uint64_t version)
{
	return version >= 1 && version <= STORE_VERSION;
}
