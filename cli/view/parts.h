/* The largest parts of a value, and what is left over. */
#pragma once

#include "base/buffer.h"
#include "output/display.h"
#include "output/human.h"
#include "view/subtotals.h"
#include "view/title.h"

/* The most that --parts may ask for. */
#define PARTS_LIMIT 1000000

/* Start from { 0 }. It points into the breakdown. */
struct parts {
	/* The largest first, and none that is 0. The first n_shown are shown. */
	const struct subtotal **sorted;
	size_t n_shown, n_more;
	/* Of all, and of the n_more. */
	uint64_t sum, rest;
	/* The sum was shared among them by estimate. */
	bool estimated;
};

/* 0 or -ENOMEM. */
int parts_rank(struct parts *parts, const struct breakdown *breakdown, enum subtotal_count count,
               size_t max);
void parts_clear(struct parts *parts);

/* An amount as a share of all: "65%", "0.4%", "<0.1%", or "~65%" by estimate. Only the whole is
 * "100%". */
struct human parts_share(const struct parts *parts, uint64_t amount);

/* "and 12 more". */
struct human parts_more(const struct parts *parts);

/*
 * Appends a part's name as display_add_cut() does. An empty one is "". One that is the cgroup of
 * one of `rows`, as a cause of cpu-wait may be, has that row's title. Another unit or container
 * has the title that its path alone gives. `rows` may be NULL.
 */
size_t parts_add_name(struct buffer *out, const char *name, const struct titles *rows,
                      size_t width);

/* A name's room in a table. */
#define PART_NAME_WIDTH 48

/*
 * Appends "read 65%, write 25%, and 12 more" for the deltas, with up to `max` parts and fewer if
 * they pass `width` columns. Appends nothing if all are 0.
 */
void parts_add_sentence(struct buffer *out, const struct breakdown *breakdown,
                        const struct titles *rows, size_t max, size_t width);
