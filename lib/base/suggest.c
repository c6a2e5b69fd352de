#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define WORD_MAX 128

static bool alike(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits between two words, where swapping neighbours is one edit and letter case is free. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned rows[3][WORD_MAX + 1] = { 0 };

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = (unsigned)j;
	for (size_t i = 1; i <= a_length; i++) {
		unsigned *row = rows[i % 3], *above = rows[(i + 2) % 3], *older = rows[(i + 1) % 3];

		row[0] = (unsigned)i;
		for (size_t j = 1; j <= b_length; j++) {
			unsigned best = MIN(above[j], row[j - 1]) + 1;

			best = MIN(best, above[j - 1] + !alike(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) &&
			    alike(a[i - 2], b[j - 1]))
				best = MIN(best, older[j - 2] + 1);
			row[j] = best;
		}
	}
	return rows[a_length % 3][b_length];
}

bool suggestion_offer_at(struct suggestion *suggestion, const char *candidate, unsigned distance)
{
	if (suggestion->hint[0] && distance >= suggestion->distance)
		return false;
	suggestion->distance = distance;
	snprintf(suggestion->hint, sizeof(suggestion->hint), "; did you mean \"%s\"?", candidate);
	return true;
}

bool suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t typed = strlen(suggestion->word), offered = strlen(candidate);
	size_t longer = MAX(typed, offered), allowed = MIN(longer / 3 + 1, 6);
	unsigned distance;

	if (longer > WORD_MAX || longer - MIN(typed, offered) > allowed)
		return false;
	distance = edit_distance(suggestion->word, typed, candidate, offered);
	return distance <= allowed && distance < longer &&
	       suggestion_offer_at(suggestion, candidate, distance);
}
