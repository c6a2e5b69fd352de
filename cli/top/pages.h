/* What top says in words. Each appends lines that are safe for the terminal. */
#pragma once

#include "top/sheet.h"

void pages_add_alerts(struct buffer *lines, const struct top *top);

/* Why a key did nothing; and of the past, a gap that was passed and what is no longer known. */
void pages_add_news(struct buffer *lines, const struct top *top);

/* What the set does not count, and why. */
void pages_add_notes(struct buffer *lines, const struct catalog_set *set);

/* Why the sheet has no rows. */
void pages_add_absence(struct buffer *lines, const struct sheet *sheet);

/* The page that top is on, which is not that of the rows. */
void pages_add_page(struct buffer *lines, const struct sheet *sheet);
