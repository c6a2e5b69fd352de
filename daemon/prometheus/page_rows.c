#include <float.h>
#include <math.h>

#include "prometheus/exposition.h"
#include "prometheus/page.h"
#include "target/slice.h"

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

static void write_total(const struct place *place, const struct layout_event *event,
                        const struct series_cell *cell)
{
	double scale = exposition_base_unit(event).scale;

	if (!cell->value.has_total)
		return;
	start(place, "event", event->name);
	if (scale == 1)
		exposition_integer(place->out, series_total(cell));
	else
		exposition_real(place->out, (double)series_total(cell) * scale, DBL_DIG);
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
	{ "counterd_event_peak_rate", "The highest per-second rate of any tick in the last 60 s.",
	  write_peak },
	{ "counterd_event_coverage_ratio",
	  "The measured share of the last tick: 1 is exact, 0 is not counted.", write_coverage },
	{ "counterd_event_estimated",
	  "Present when the total holds an estimate, or may lack counts.", write_estimated },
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
