/* Where a uprobe goes: a symbol's offset in one version of an ELF file. Safe on any thread. */
#pragma once

#include <stdint.h>

#include "event/event.h"

/*
 * The event's symbol is a function's name, NAME@VERSION, or its address as 0x.... On failure the
 * message says why: -EACCES for an unreadable file, -EOPNOTSUPP in a build without libelf or for a
 * uretprobe that could crash the program, and otherwise -ENOENT.
 */
int uprobe_resolve(const struct event_spec *event, uint64_t *ret_offset, struct error *error);

/* Changes when the file is replaced or rewritten. It costs one stat(), and is 0 if that fails. */
uint64_t uprobe_file_version(const char *file);
