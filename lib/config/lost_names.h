/*
 * One mistake should give one message. This remembers what could not be read in a set, so that a
 * metric which uses a misspelled event is not reported as well.
 */
#pragma once

#include "base/buffer.h"

/* Start from { 0 }. */
struct lost_names {
	/* The texts that could not be read, each with its NUL. */
	struct buffer texts;
	/* Something was lost that may have held any name at all. */
	bool anything;
};

void lost_names_clear(struct lost_names *lost);
void lost_names_add(struct lost_names *lost, const char *text);

static inline bool lost_names_are_empty(const struct lost_names *lost)
{
	return lost->texts.size == 0 && !lost->anything;
}

/* Whether the unknown name may be one that was lost, and so is reported already. */
bool lost_names_explain(const struct lost_names *lost, const char *name);
