/*
 * The Itanium ABI writes a name as _Z, then N, qualifiers, each part with its length in front, and
 * E; or just one such part. That much is read here, and what follows is taken for the parameters.
 */
#include "event/elf/mangled.h"

#include <stdio.h>
#include <string.h>

/* Takes one part of a name off both, and returns whether it was the same. */
static bool take_part(const char **symbol, const char **name)
{
	size_t length = strcspn(*name, ":");
	char number[24];
	int digits = snprintf(number, sizeof(number), "%zu", length);

	/* L marks a static function. */
	*symbol += **symbol == 'L';
	if (length == strlen("std") && strncmp(*name, "std", length) == 0 &&
	    strncmp(*symbol, "St", 2) == 0)
		*symbol += 2;
	else if (strncmp(*symbol, number, (size_t)digits) == 0 &&
	         strncmp(*symbol + digits, *name, length) == 0)
		*symbol += (size_t)digits + length;
	else
		return false;
	*name += length + strspn(*name + length, ":");
	return true;
}

bool mangled_is(const char *symbol, const char *name)
{
	bool nested;

	/* The cold part of a function is not called. */
	if (strncmp(symbol, "_Z", 2) != 0 || strstr(symbol, ".cold"))
		return false;
	symbol += 2;
	nested = *symbol == 'N';
	if (nested)
		symbol += 1 + strspn(symbol + 1, "rVKRO");
	else if (strchr(name, ':') && strncmp(symbol, "St", 2) != 0)
		return false;
	while (*name)
		if (!take_part(&symbol, &name))
			return false;
	/* The end, libstdc++'s ABI tag, or Rust's hash. Template arguments may be a class's. */
	return !nested || *symbol == 'E' || strncmp(symbol, "B5cxx11E", strlen("B5cxx11E")) == 0 ||
	       strncmp(symbol, "17h", 3) == 0;
}

bool mangled_resembles(const char *symbol, const char *name)
{
	const char *colon = strrchr(name, ':'), *last = colon ? colon + 1 : name;
	char part[160];

	snprintf(part, sizeof(part), "%zu%s", strlen(last), last);
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R') && strstr(symbol, part) &&
	       !strstr(symbol, ".cold");
}
