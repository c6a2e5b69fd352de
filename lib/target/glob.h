/*
 * Globs on cgroup paths, unit names and command names: `*` and `?` stop at a slash, `**` crosses
 * it, `[a-z]` and `[!a-z]` are classes, and a backslash is itself. fnmatch() has no `**`, and
 * cannot say whether it is worth looking below a directory.
 */
#pragma once

#include <stdbool.h>

/* A longer pattern matches nothing. */
#define GLOB_LIMIT 4096

bool glob_match(const char *pattern, const char *text);

/* Whether anything below the directory could match. */
bool glob_match_below(const char *pattern, const char *directory);

/* For a command name, where a slash is an ordinary character and the kernel keeps 15 bytes. */
bool glob_match_command(const char *pattern, const char *name);
