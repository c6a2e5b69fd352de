#include "series/page.h"

#include <float.h>
#include <math.h>

#include "series/exposition.h"
#include "target/slice.h"

#define DISTRIBUTION "counterd_event_distribution"
/* The bucket of 1,024 ns, where those of a time begin. */
#define FIRST_TIME_BUCKET 11

/* One row of one family. */
struct place {
	struct buffer *out;
	const char *family;
	const struct layout *layout;
	struct series_row *row;
	const struct page *page;
	const struct exported *sets;
};

static bool reads_zero(const struct place *place, uint64_t new_since_usec)
{
	return place->page->for_prometheus && new_since_usec;
}

static uint64_t shown_total(const struct place *place, const struct series_cell *cell)
{
	return reads_zero(place, cell->new_since_usec) ? 0 : series_total(cell);
}

/* NULL in a row that has long ended. */
static const struct peak *peak_of(const struct place *place, const struct series_cell *cell)
{
	return place->row->peaks ? &place->row->peaks[cell - place->row->cells] : NULL;
}

static void start(const struct place *place, const char *label, const char *text)
{
	exposition_start(place->out, place->family, place->layout->set);
	exposition_label(place->out, label, text);
	if (!series_row_is_remainder(place->row))
		exposition_row_label(place->out, place->layout->by, place->row->quoted_key);
}

static void write_scaled(struct buffer *out, uint64_t count, double scale)
{
	if (scale == 1)
		exposition_integer(out, count);
	else
		exposition_real(out, (double)count * scale, DBL_DIG);
}

static void write_total(const struct place *place, const struct layout_event *event,
                        const struct series_cell *cell)
{
	if (!cell->value.has_total)
		return;
	start(place, "event", event->name);
	write_scaled(place->out, shown_total(place, cell), exposition_base_unit(event).scale);
}

static void write_parts(const struct place *place, const struct layout_event *event,
                        const struct series_cell *cell)
{
	double scale;

	if (!cell->value.has_total || !cell->breakdown)
		return;
	scale = exposition_base_unit(event).scale;
	for (size_t i = 0; i < cell->breakdown->n_parts; i++) {
		const struct series_part *part = &cell->breakdown->parts[i];
		bool zero = reads_zero(place, cell->new_since_usec ?: part->new_since_usec);

		start(place, "event", event->name);
		exposition_quoted_label(place->out, "part", part->name->quoted);
		write_scaled(place->out, zero ? 0 : series_count_total(part->count), scale);
	}
}

static void start_in(const struct place *place, const char *name, const struct layout_event *event)
{
	start(&(struct place){ place->out, name, place->layout, place->row }, "event", event->name);
}

/* A row with no occurrence has its zeros, or rate() would miss the first that it gets. */
static void write_distribution(const struct place *place, const struct layout_event *event,
                               const struct series_cell *cell)
{
	struct base_unit unit;
	uint64_t count = 0;
	size_t first;

	if (!cell->value.has_total || !cell->breakdown || !event->histogram)
		return;
	unit = exposition_base_unit(event);
	first = strcmp(unit.name, "seconds") == 0 && unit.scale == 1e-9 ? FIRST_TIME_BUCKET : 0;
	for (size_t i = 0; i < SERIES_BUCKETS; i++) {
		if (!reads_zero(place, cell->new_since_usec))
			count += series_count_total(cell->breakdown->buckets[i]);
		if (i < first)
			continue;
		start_in(place, DISTRIBUTION "_bucket", event);
		if (i + 1 < SERIES_BUCKETS)
			buffer_printf(place->out, ",le=\"%.*g\"", DBL_DIG,
			              (double)series_bucket_bound(i) * unit.scale);
		else
			exposition_label(place->out, "le", "+Inf");
		exposition_integer(place->out, count);
	}
	start_in(place, DISTRIBUTION "_sum", event);
	write_scaled(place->out, shown_total(place, cell), unit.scale);
	start_in(place, DISTRIBUTION "_count", event);
	exposition_integer(place->out, count);
}

static void write_peak(const struct place *place, const struct layout_event *event,
                       const struct series_cell *cell)
{
	float peak = peak_of(place, cell) ? peak_get(peak_of(place, cell)) : NAN;

	if (isnan(peak))
		return;
	start(place, "event", event->name);
	exposition_real(place->out, peak * exposition_base_unit(event).scale, FLT_DIG + 1);
}

static void write_coverage(const struct place *place, const struct layout_event *event,
                           const struct series_cell *cell)
{
	/* 1 would say that it is exact, and how much an incomplete tick lacks is not known. */
	bool unknown = cell->value.incomplete && !cell->value.reason && cell->value.coverage == 1;

	/* Nothing is missed of a target that is not there. */
	if (place->row->ended_usec || unknown || cell->value.reason == REASON_UNMATCHED)
		return;
	start(place, "event", event->name);
	exposition_real(place->out, cell->value.reason ? 0 : cell->value.coverage, FLT_DIG + 1);
}

static void write_estimated(const struct place *place, const struct layout_event *event,
                            const struct series_cell *cell)
{
	if (!cell->value.estimated && !cell->inherited_estimate)
		return;
	start(place, "event", event->name);
	exposition_integer(place->out, 1);
}

static void write_parts_estimated(const struct place *place, const struct layout_event *event,
                                  const struct series_cell *cell)
{
	if (!cell->breakdown ||
	    (!cell->breakdown->own_estimate && !cell->breakdown->inherited_estimate))
		return;
	start(place, "event", event->name);
	exposition_integer(place->out, 1);
}

static void write_incomplete(const struct place *place, const struct layout_event *event,
                             const struct series_cell *cell)
{
	/* It is shown for as long as a peak, so that no scrape misses it. */
	if (!peak_of(place, cell) || peak_of(place, cell)->second >= cell->incomplete_until)
		return;
	start(place, "event", event->name);
	exposition_integer(place->out, 1);
}

static void write_metrics(const struct place *place)
{
	double metrics[place->layout->n_metrics + 1];

	if (place->row->ended_usec || !place->row->window)
		return;
	metric_window_evaluate(place->row->window, metrics);
	for (size_t i = 0; i < place->layout->n_metrics; i++) {
		if (!isfinite(metrics[i]))
			continue;
		start(place, "name", place->layout->metrics[i].name);
		exposition_real(place->out, metrics[i], DBL_DIG);
	}
}

static void write_task(const struct place *place)
{
	if (place->layout->by != BY_PROCESS && place->layout->by != BY_THREAD)
		return;
	start(place, "name", place->row->name ?: "");
	exposition_integer(place->out, 1);
}

static const struct {
	enum label label;
	const char *name;
} cgroup_labels[] = {
	{ LABEL_UNIT, "unit" },
	{ LABEL_CONTAINER, "container" },
	{ LABEL_CONTAINER_ID, "container_id" },
	{ LABEL_POD, "pod" },
	{ LABEL_NAMESPACE, "namespace" },
};

/* A living row knows better than an ended one, and a row with more labels than one with fewer. */
static size_t rank_labels(const struct series_row *row)
{
	size_t rank = row->ended_usec ? 0 : LABEL_COUNT;

	for (size_t i = 0; i < LABEL_COUNT; i++)
		rank += row->labels[i] != NULL;
	return rank;
}

/* A join fails on two series for one cgroup, so the first set that has it speaks for them all. */
static void write_cgroup(const struct place *place)
{
	const struct series_row *best = place->row;

	if (place->layout->by != BY_CGROUP)
		return;
	for (const struct exported *set = place->sets; set; set = set->next) {
		const struct series_row *twin = series_find(&set->series, place->row->quoted_key);

		if (!twin || set->series.layout->by != BY_CGROUP)
			continue;
		if (twin->info_page == place->page->number)
			return;
		if (rank_labels(twin) > rank_labels(best))
			best = twin;
	}
	place->row->info_page = place->page->number;
	buffer_add_string(place->out, place->family);
	buffer_add_string(place->out, "{cgroup=");
	buffer_add_string(place->out, best->quoted_key);
	for (size_t i = 0; i < ARRAY_SIZE(cgroup_labels); i++)
		if (best->labels[cgroup_labels[i].label])
			exposition_label(place->out, cgroup_labels[i].name,
			                 best->labels[cgroup_labels[i].label]);
	exposition_integer(place->out, 1);
}

static const struct family {
	const char *name;
	const char *help;
	void (*write_cell)(const struct place *place, const struct layout_event *event,
	                   const struct series_cell *cell);
	void (*write_row)(const struct place *place);
	/* The remainder has names of its own, so that a sum over rows does not take it in. */
	bool of_remainder;
} families[] = {
	{ "counterd_events_total", "Events counted, in the base unit of those that have one.",
	  write_total },
	{ "counterd_event_part_total", "The total of an event with a key, split up by that key.",
	  write_parts },
	{ DISTRIBUTION, "How large or long the occurrences of an event were, in its base unit.",
	  write_distribution },
	{ "counterd_event_peak_rate", "The highest per-second rate of any tick in the last 60 s.",
	  write_peak },
	{ "counterd_event_coverage_ratio",
	  "The measured share of the last tick: 1 is exact, 0 is not counted.", write_coverage },
	{ "counterd_event_estimated",
	  "Present when the total holds an estimate, or may lack counts.", write_estimated },
	{ "counterd_event_parts_estimated",
	  "Present when some of the total was shared among its parts by estimate.",
	  write_parts_estimated },
	{ "counterd_event_incomplete", "Present when a tick in the last 60 s may lack counts.",
	  write_incomplete },
	{ "counterd_metric", "A metric of the config, over the last minute.", NULL, write_metrics },
	{ "counterd_task_info", "The command name of a process or thread row.", NULL, write_task },
	{ "counterd_cgroup_info", "The unit, container and pod of a cgroup.", NULL, write_cgroup },
	{ "counterd_remainder_events_total", "What a set's rows leave over of the machine.",
	  write_total, .of_remainder = true },
	{ "counterd_remainder_estimated",
	  "Present when the remainder's total holds an estimate, or may lack counts.",
	  write_estimated, .of_remainder = true },
};

static void write_row(struct page *page, const struct exported *sets)
{
	const struct family *family = &families[page->family];
	const struct place place = { &page->text, family->name, page->set->series.layout,
		                     page->row,   page,         sets };

	if (!page->row->has_values || series_row_is_remainder(page->row) != family->of_remainder)
		return;
	if (family->write_row)
		family->write_row(&place);
	for (size_t i = 0; family->write_cell && i < place.layout->n_events; i++)
		family->write_cell(&place, &place.layout->events[i], &page->row->cells[i]);
}

bool page_write_rows(struct page *page, const struct exported *sets)
{
	struct slice slice = slice_begin();

	while (page->family < ARRAY_SIZE(families)) {
		if (page->set && page->row) {
			write_row(page, sets);
			page->row = page->row->hh.next;
			if (slice_is_over(slice))
				return false;
			continue;
		}
		if (!page->set)
			exposition_family(&page->text, families[page->family].name,
			                  families[page->family].help);
		page->set = page->set ? page->set->next : sets;
		if (page->set)
			page->row = page->set->series.rows;
		else
			page->family++;
	}
	return true;
}
