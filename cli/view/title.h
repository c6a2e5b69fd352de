/* What rows are called on the screen. set/row_title.h has the rules. */
#pragma once

#include "base/buffer.h"
#include "client/counterd.h"

/* Appends a row's title, unescaped: "CPU 3", "nginx (812)", "cron.service", "shop/cart/app". */
void title_add(struct buffer *out, const char *by, const struct counterd_row *row);

/* Appends the title of the cgroup that a task's row is in; nothing if that is not known. */
void title_add_cgroup(struct buffer *out, const struct counterd_row *row);

/* The titles of rows that are shown together. Start from { 0 }, add each, then fit them. */
struct titles {
	/* Equal keys are one row, listed more than once, and not rows that had the key in turn. */
	bool keys_are_rows;

	struct title_entry *entries;
	size_t n;
	size_t capacity;
	bool failed;
	/* Once they are fitted: the first with each key. */
	struct title_entry *by_key;
};

void titles_clear(struct titles *titles);

/* Both are copied. The key is used to tell equal titles apart. titles_fit() reports a failure. */
void titles_add(struct titles *titles, const char *title, const char *key);

/* Every row of a sample, in its order. */
void titles_add_sample(struct titles *titles, const char *by, const struct counterd_sample *sample);

/*
 * Makes each title safe for the terminal, at most `width` columns wide, and unlike the others.
 * Equal ones gain what differs in their keys, "db (4f3a1c9e07b2)", or else a number,
 * "cron.service #2". Long ones lose their middle. It may be called again for another width, but no
 * title may be added after it. 0 or -ENOMEM.
 */
int titles_fit(struct titles *titles, size_t width);

/* In the order in which they were added. */
const char *titles_get(const struct titles *titles, size_t index);

/* The same before it was cut or numbered. */
const char *titles_get_whole(const struct titles *titles, size_t index);

/* As titles_get(), but by key; NULL if there is none. */
const char *titles_find(const struct titles *titles, const char *key);

/* The columns of the widest. */
size_t titles_width(const struct titles *titles);
