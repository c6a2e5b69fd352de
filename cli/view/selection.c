#include "view/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "options.h"
#include "output/output.h"

void globs_add(struct globs *globs, const char *option)
{
	if (globs->count == GLOBS_MAX)
		exit(complain(EXIT_USAGE, "%s may be given at most %d times", option, GLOBS_MAX));
	globs->items[globs->count++] = optarg;
}

bool globs_select(const struct globs *globs, const char *name)
{
	if (!globs || globs->count == 0)
		return true;
	/* A name is first taken as it stands, since it may hold a backslash or a bracket. */
	for (size_t i = 0; i < globs->count; i++)
		if (strcmp(globs->items[i], name) == 0 || fnmatch(globs->items[i], name, 0) == 0)
			return true;
	return false;
}

bool globs_select_row(const struct globs *globs, const char *title, const char *key)
{
	const char *open = strrchr(title, '(');
	/* A task's name has 15 bytes, each of which may be written as \xNN. */
	char name[64];

	if (globs_select(globs, title) || globs_select(globs, key))
		return true;
	if (!open || open == title || open[-1] != ' ' || open - title > (ptrdiff_t)sizeof(name))
		return false;
	snprintf(name, sizeof(name), "%.*s", (int)(open - title) - 1, title);
	return globs_select(globs, name);
}
