#include "target/glob.h"

#include <string.h>

#include "base/text.h"

#define COMMAND_LIMIT 15
/* Bytes of invalid UTF-8 are characters of their own, beyond Unicode. */
#define RAW_BYTE 0x110000

/*
 * Every place in the pattern that the text so far can lead to. Following them all at once takes
 * pattern x text steps, where backtracking would let a cgroup's name stall the loop.
 */
struct matcher {
	const char *pattern;
	size_t length;
	bool paths;
	bool at[GLOB_LIMIT + 1];
};

static uint32_t next_character(const char **text)
{
	uint32_t code;
	size_t length = text_decode(*text, &code);

	if (length == 0)
		return RAW_BYTE + (unsigned char)*(*text)++;
	*text += length;
	return code;
}

/* If the item at `item`, which is no star, takes the character: what follows it. Else NULL. */
static const char *take(const char *item, uint32_t character, bool separator)
{
	const char *first, *end;
	bool negated, found = false;

	if (*item == '?')
		return separator ? NULL : item + 1;
	negated = *item == '[' && (item[1] == '!' || item[1] == '^');
	first = item + 1 + negated;
	end = *item == '[' && *first ? strchr(first + 1, ']') : NULL;
	if (!end)
		return next_character(&item) == character ? item : NULL;
	while (first < end) {
		uint32_t low = next_character(&first), high = low;

		if (*first == '-' && first + 1 < end) {
			first++;
			high = next_character(&first);
		}
		found |= low <= character && character <= high;
	}
	return found != negated && !separator ? end + 1 : NULL;
}

/* Arrives at a place, and at those behind it that stars can reach by matching nothing. */
static void matcher_enter(struct matcher *matcher, size_t place)
{
	for (;;) {
		const char *item = matcher->pattern + place;
		size_t stars = strspn(item, "*");

		matcher->at[place] = true;
		if (stars == 0)
			return;
		matcher->at[place + stars] = true;
		/* Between slashes, two stars also stand for no directory at all. */
		if (!matcher->paths || stars < 2 || item[stars] != '/' ||
		    (place > 0 && item[-1] != '/'))
			return;
		place += stars + 1;
	}
}

static void matcher_feed(struct matcher *matcher, const char *text)
{
	while (*text) {
		uint32_t character = next_character(&text);
		bool separator = matcher->paths && character == '/';

		/* Places only lead forwards, so going backwards needs no second copy. */
		matcher->at[matcher->length] = false;
		for (size_t place = matcher->length; place-- > 0;) {
			const char *item = matcher->pattern + place, *next;

			if (!TAKE(matcher->at[place], false))
				continue;
			if (*item != '*') {
				next = take(item, character, separator);
				if (next)
					matcher_enter(matcher, (size_t)(next - matcher->pattern));
			} else if (!separator || item[1] == '*') {
				matcher->at[place] = matcher->at[place + strspn(item, "*")] = true;
			}
		}
	}
}

static bool matcher_run(struct matcher *matcher, const char *pattern, const char *text, bool paths)
{
	matcher->pattern = pattern;
	matcher->length = strlen(pattern);
	matcher->paths = paths;
	if (matcher->length > GLOB_LIMIT)
		return false;
	memset(matcher->at, 0, matcher->length + 1);
	matcher_enter(matcher, 0);
	matcher_feed(matcher, text);
	return true;
}

bool glob_match(const char *pattern, const char *text)
{
	struct matcher matcher;

	return matcher_run(&matcher, pattern, text, true) && matcher.at[matcher.length];
}

bool glob_match_below(const char *pattern, const char *directory)
{
	struct matcher matcher;

	if (!matcher_run(&matcher, pattern, directory, true))
		return false;
	matcher_feed(&matcher, "/");
	return memchr(matcher.at, true, matcher.length);
}

bool glob_match_command(const char *pattern, const char *name)
{
	struct matcher matcher;

	/* By bytes, as the cut may be inside a character. A star could match any lost tail. */
	if (strlen(name) == COMMAND_LIMIT && strncmp(pattern, name, COMMAND_LIMIT) == 0)
		return true;
	return matcher_run(&matcher, pattern, name, false) && matcher.at[matcher.length];
}
