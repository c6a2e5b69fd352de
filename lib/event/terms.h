/* The list between the slashes of cpu/event=0x3c,inv,name='busy'/, and of an alias in sysfs. */
#pragma once

#include <stdint.h>

#include "event/event.h"

#define TERM_LIMIT 64

struct term {
	const char *key;
	/* NULL for a bare word. */
	const char *value;
};

/* Start from { 0 }. It points into the text that it was parsed from. */
struct term_list {
	/* Those that say what to count. */
	struct term terms[TERM_LIMIT];
	size_t count;
	/* Those that only matter to sampling or to perf's own output. */
	const char *ignored[TERM_LIMIT];
	size_t n_ignored;
	/* From name=, or NULL. */
	const char *name;
};

/* Cuts up `text`. -EINVAL for bad syntax, and for a term that counting cannot honour. */
int term_list_parse(struct term_list *list, char *text, struct error *error);

/* Passes `name` and `ignored` on to an event. */
int term_list_apply(const struct term_list *list, struct event_spec *event, struct error *error);

/* A bare word counts as 1. */
int term_number(const struct term *term, uint64_t *ret, struct error *error);

/* The slash that ends a list of terms, or NULL. One in quotes does not count. */
const char *terms_find_end(const char *text);
