/* The text of /metrics. A large one is written a slice at a time, with ticks in between. */
#pragma once

#include "manager.h"
#include "prometheus/series.h"

/* An exported set, in a list. */
struct exported {
	struct series series;
	struct exported *next;
	char name[];
};

/* Start from { 0 }. It points into the sets: start again if one is freed, or any of its rows. */
struct page {
	struct buffer text;
	/* The row to write next, or NULL between two sets. */
	size_t family;
	const struct exported *set;
	const struct series_row *row;
};

/* Goes on with the series of rows. Returns whether they are all written. */
bool page_write_rows(struct page *page, const struct exported *sets);

/* The states of sets, events and alerts, and the daemon's health, as they are now. */
void page_write_status(struct page *page, const struct exported *sets, struct manager *manager,
                       size_t n_clients);
