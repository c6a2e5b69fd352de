/* The syntax of config files, with no knowledge of what a section or a key means. */
#pragma once

#include "config/problem.h"

#define INI_SIZE_LIMIT (4 << 20)

/* Where a continued line joins the value. */
struct ini_joint {
	size_t offset;
	unsigned line;
};

/* KEY = VALUE */
struct ini_entry {
	char *key;
	/* Without the space, and the quotes if `quoted`, around the whole of it. */
	char *value;
	bool quoted;
	struct origin origin;
	struct ini_joint *joints;
	size_t n_joints;
};

/* [KIND NAME]. kind is NULL for what stands before the first header; name is "" if it has none. */
struct ini_section {
	char *kind;
	char *name;
	struct origin origin;
	struct ini_entry *entries;
	size_t count;
	size_t capacity;
	/* A line of it could not be read, so what it lacks may be in that line. */
	bool incomplete;
};

/* Start from { 0 }. */
struct ini_file {
	struct ini_section *sections;
	size_t count;
	size_t capacity;
};

/* Lines that cannot be read go to the report. The origins borrow `name`. */
void ini_file_parse(struct ini_file *file, const char *name, const char *data, size_t size,
                    struct report *report);
void ini_file_clear(struct ini_file *file);

/* Appends a file's contents. -ENOENT if there is none. */
int ini_read(const char *path, struct buffer *out, struct error *error);

/* The line on which the byte at this offset of the value was written. */
struct origin ini_origin_at(const struct ini_entry *entry, size_t offset);

/* The length of the quoted text that starts at p, quotes included, or else 1. */
size_t ini_skip(const char *start, const char *p);

/* Narrows *text and *length to what is within space and quotes. Returns whether it was quoted. */
bool ini_unquote(const char **text, size_t *length);

/* The offset of a fixed word that stands alone, outside quotes and in any case; or of the end. */
size_t ini_find_word(const char *text, const char *word);

/* What follows the first dot of a key that has one: the NAME of event.NAME. */
static inline const char *ini_entry_name(const struct ini_entry *entry)
{
	return strchr(entry->key, '.') + 1;
}
