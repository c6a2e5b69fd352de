/*
 * What a scrape needs of one set: each row's last values and peaks. Prometheus tells series apart
 * by their labels alone, so rows are kept by key, and a row that reuses a key takes over its
 * series.
 */
#pragma once

#include "base/clock.h"
#include "base/hash.h"
#include "prometheus/peak.h"
#include "prometheus/series_breakdown.h"
#include "set/sample.h"

/* An ended row stays this long, or if nobody has scraped it by then, until the longer time. */
#define SERIES_LINGER_USEC USEC_PER_MINUTE
#define SERIES_UNSCRAPED_USEC (5 * USEC_PER_MINUTE)
/* Past this many ended rows in a set, the oldest go early. */
#define SERIES_ENDED_LIMIT 1000

struct series_cell {
	/* Without its breakdown, which was only lent. */
	struct value value;
	/* For a keyed event or a histogram, once it has had a sample. */
	struct series_breakdown *breakdown;
	/* From earlier rows with this key, whose last counts may never have been scraped. */
	uint64_t inherited;
	/* One of those rows had an estimated total. */
	bool inherited_estimate;
	/* The second from which its last incomplete tick is no longer shown. */
	uint32_t incomplete_until;
	struct peak peak;
};

static inline uint64_t series_total(const struct series_cell *cell)
{
	return (cell->value.total + cell->inherited) & TOTAL_MASK;
}

/* An incomplete tick is shown for as long as a peak, so that no scrape misses it. */
static inline bool series_is_incomplete(const struct series_cell *cell)
{
	return cell->peak.second < cell->incomplete_until;
}

struct series_row {
	/* One for each event, and each metric, of the set's layout. */
	struct series_cell *cells;
	double *metrics;
	/* Of a task. Each of 15 bytes may have become four. */
	char name[64];
	uint64_t serial;
	/* Of its last sample. 0 if it was loaded and has had none, and so has nothing to show. */
	uint64_t seq;
	/* 0 while it lives. */
	uint64_t ended_usec;
	/* The ended rows, oldest first. */
	struct series_row *prev, *next;
	/* What the table goes by. */
	const char *quoted_key;
	UT_hash_handle hh;
	/* With quoted_key behind it. */
	char key[];
};

/* Start from { 0 }. Times are monotonic. */
struct series {
	/* NULL before the first sample. */
	struct layout *layout;
	/* In order of arrival, through hh.next. */
	struct series_row *rows;
	struct series_row *ended;
	size_t n_ended;
	struct part_names part_names;
	/* As in the last sample. */
	bool has_targets;
	size_t targets;
	/* A tick may have lacked rows. Like a cell's mark, it is shown for as long as a peak. */
	bool incomplete;
	uint64_t incomplete_until_usec;
	/* Ended rows that went before any scrape had shown them so. */
	uint64_t unscraped_rows;
	/* What series_save() writes has changed. Its owner resets this. */
	bool unsaved;
	/* Where a key is quoted to be looked up. */
	struct buffer scratch;
};

void series_clear(struct series *series);

/* Allocates only for a new row, part or layout, and frees rows only for a new layout. */
int series_record(struct series *series, const struct sample *sample, uint64_t now_usec);

/* Frees the ended rows that have had their time. The last complete scrape began at scraped_usec. */
void series_expire(struct series *series, uint64_t now_usec, uint64_t scraped_usec);

/*
 * The inherited counts. A series that lost them in a restart would fall, and Prometheus would take
 * all that is left of it for new counts. Saving writes nothing if there are none.
 */
void series_save(const struct series *series, struct buffer *out);

/* Into an empty one, which must be cleared even after a failure. -EBADMSG if it is damaged. */
int series_load(struct series *series, struct snapshot *in);
