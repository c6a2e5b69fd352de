/* Finds the valid word nearest to a misspelt one: offer each candidate, then read `hint`. */
#pragma once

#include <stdbool.h>

struct suggestion {
	const char *word;
	unsigned distance;
	/* Empty, or `; did you mean "page-faults"?`, ready to end a message. */
	char hint[160];
};

/*
 * Start from `struct suggestion s = { .word = typed };`. The candidate need not outlive the call.
 * Returns whether it is the best so far.
 */
bool suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* Likewise for a candidate that the caller has judged. `distance` counts edits. */
bool suggestion_offer_at(struct suggestion *suggestion, const char *candidate, unsigned distance);
