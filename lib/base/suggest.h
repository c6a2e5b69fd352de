/* Finds the valid word nearest to a misspelt one: offer each candidate, then read `hint`. */
#pragma once

struct suggestion {
	const char *word;
	unsigned distance;
	/* Empty, or `; did you mean "page-faults"?`, ready to end a message. */
	char hint[160];
};

/*
 * Start from `struct suggestion s = { .word = typed };`. The candidate need not outlive the call.
 */
void suggestion_offer(struct suggestion *suggestion, const char *candidate);
