#include <float.h>
#include <math.h>

#include "prometheus/exposition.h"
#include "prometheus/page.h"
#include "target/slice.h"

#define DISTRIBUTION "counterd_event_distribution"
/* The bucket of 1,024 ns, where those of a time begin. */
#define FIRST_TIME_BUCKET 11

/* One row of one family. */
struct place {
	struct buffer *out;
	const char *family;
	const struct layout *layout;
	const struct series_row *row;
};

static void start(const struct place *place, const char *label, const char *text)
{
	exposition_start(place->out, place->family, place->layout->set);
	exposition_label(place->out, label, text);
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
	write_scaled(place->out, series_total(cell), exposition_base_unit(event).scale);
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

		start(place, "event", event->name);
		exposition_quoted_label(place->out, "part", part->name->quoted);
		write_scaled(place->out, series_count_total(part->count), scale);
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
	write_scaled(place->out, series_total(cell), unit.scale);
	start_in(place, DISTRIBUTION "_count", event);
	exposition_integer(place->out, count);
}

static void write_peak(const struct place *place, const struct layout_event *event,
                       const struct series_cell *cell)
{
	float peak = peak_get(&cell->peak);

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

	if (place->row->ended_usec || unknown)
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
	if (!series_is_incomplete(cell))
		return;
	start(place, "event", event->name);
	exposition_integer(place->out, 1);
}

static void write_metrics(const struct place *place)
{
	for (size_t i = 0; !place->row->ended_usec && i < place->layout->n_metrics; i++) {
		if (!isfinite(place->row->metrics[i]))
			continue;
		start(place, "name", place->layout->metrics[i].name);
		exposition_real(place->out, place->row->metrics[i], DBL_DIG);
	}
}

static void write_task(const struct place *place)
{
	if (place->layout->by != BY_PROCESS && place->layout->by != BY_THREAD)
		return;
	start(place, "name", place->row->name);
	exposition_integer(place->out, 1);
}

static const struct family {
	const char *name;
	const char *help;
	void (*write_cell)(const struct place *place, const struct layout_event *event,
	                   const struct series_cell *cell);
	void (*write_row)(const struct place *place);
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
	{ "counterd_metric", "A metric of the config, over the last tick.", NULL, write_metrics },
	{ "counterd_task_info", "The command name of a process or thread row.", NULL, write_task },
};

static void write_row(struct page *page)
{
	const struct family *family = &families[page->family];
	const struct place place = { &page->text, family->name, page->set->series.layout,
		                     page->row };

	if (page->row->seq == 0)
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
			write_row(page);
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
