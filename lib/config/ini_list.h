/* Walks the items of a list value. Empty items are passed over, and each may be quoted. */
#pragma once

#include "config/ini.h"

enum ini_list_kind {
	/* Commas part the items. */
	INI_LIST_NAMES,
	/* So does white space. */
	INI_LIST_WORDS,
	/* Commas do, but not within {a group} or pmu/terms/. */
	INI_LIST_EVENTS,
};

/* Start from { entry, kind, report }. */
struct ini_list {
	const struct ini_entry *entry;
	enum ini_list_kind kind;
	struct report *report;

	/* The item in hand, and where it starts in the value. */
	char *text;
	size_t offset;
	struct origin origin;
	bool quoted;

	size_t next;
};

bool ini_list_next(struct ini_list *list);
void ini_list_clear(struct ini_list *list);

/* How long the item at the start of text is. A stray brace ends an event too. */
size_t ini_list_measure(const char *text, enum ini_list_kind kind);
