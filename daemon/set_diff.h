/* Which sets differ between two configs, by name. */
#pragma once

#include "config/config.h"

struct set_names {
	char **names;
	size_t count;
	size_t capacity;
};

/* Start from { 0 }. */
struct set_diff {
	struct set_names added, changed, removed;
};

/* Fills an empty diff, which must be cleared even after -ENOMEM. */
int set_diff_compute(struct set_diff *diff, const struct config *old, const struct config *new);
void set_diff_clear(struct set_diff *diff);

bool set_names_contain(const struct set_names *list, const char *name);
