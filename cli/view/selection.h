/* The events and rows that --event and --row ask for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define GLOBS_MAX 64

/* The values of an option that may be repeated. With none, all is selected. */
struct globs {
	const char *items[GLOBS_MAX];
	size_t count;
};

/* Takes optarg. `option` is like "--row". Too many end the process, as wrong usage does. */
void globs_add(struct globs *globs, const char *option);

/* NULL globs select all too. */
bool globs_select(const struct globs *globs, const char *name);

/* By its title or its key, and a task, "nginx (812)", also by its name alone. */
bool globs_select_row(const struct globs *globs, const char *title, const char *key);
