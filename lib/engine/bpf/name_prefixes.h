/*
 * Tells the programs how the names begin that some set matches. A process that renames itself very
 * fast gets a new account only for a name that is its first with one of these prefixes.
 *
 * For `nginx` and `nginx*` that decides, since every name with the prefix matches. For `ng*x` it
 * does not. Sets of prefixes are bit masks over control->prefixes.
 */
#pragma once

#include "config/set_config.h"
#include "engine/bpf/abi.h"

/* It is never written, and also stands in for those that find no room. */
#define EMPTY_PREFIX (PREFIX_LIMIT - 1)

/* Those of a set's patterns. One that has no prefix of its own has the empty one. */
uint32_t name_prefixes_find(const struct bpf_control *control, const struct set_config *config);

/* Adds the set's to those in `used`, and returns them all. It overwrites any that is not used. */
uint32_t name_prefixes_add(struct bpf_control *control, const struct set_config *config,
                           uint32_t used);
