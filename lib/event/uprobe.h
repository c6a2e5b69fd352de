/* Where a uprobe goes: a symbol's offset in one version of an ELF file. Safe on any thread. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* On failure the message says why: no such file or symbol, or an IFUNC that cannot be resolved. */
int uprobe_resolve(const char *file, const char *symbol, uint64_t *ret_offset, struct error *error);

/* A number that changes when the file is replaced or rewritten, from one stat(). 0 if it is
 * missing. */
uint64_t uprobe_file_version(const char *file);
