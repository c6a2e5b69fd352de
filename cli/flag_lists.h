/*
 * What the flags that name events and targets gather, for `stat`, `watch` and `top` alike.
 * Functions that take a flag's value return an exit status, and have complained if it is not 0.
 */
#pragma once

#include "config/set_config.h"

/* Start from { 0 }. It owns its strings. */
struct words {
	char **words;
	size_t count;
	size_t capacity;
};

/* 0 or -ENOMEM. */
int words_add(struct words *words, const char *text, size_t length);
void words_clear(struct words *words);

/* The value of -M or --use. */
int words_add_presets(struct words *words, const char *list);

/* The value of a flag such as -p or --unit. keep_empty is for perf's -G. */
int words_add_targets(struct words *words, enum scope scope, const char *list, bool keep_empty);

/* The value of --by. */
int by_flag_parse(const char *text, enum by *ret);

/* One -e, and the --filter after it or NULL. Both are the command line's. */
struct event_flag {
	const char *text;
	const char *filter;
};

/* Start from { 0 }. */
struct event_flags {
	struct event_flag *items;
	size_t count;
	size_t capacity;
};

void event_flags_clear(struct event_flags *events);
int event_flags_add(struct event_flags *events, const char *text);
int event_flags_add_filter(struct event_flags *events, const char *filter);
