/*
 * The report as text: for each event its peak, then its busiest rows with sparklines, and below
 * each its largest parts and its distribution.
 */
#include <math.h>
#include <sys/param.h>

#include "history/notes.h"
#include "output/display.h"
#include "view/parts.h"
#include "view/spark.h"

#define DEFAULT_ROWS 4
#define DEFAULT_COLUMNS 80
/* From this width on there is room for the time of each row's peak. */
#define WIDE_COLUMNS 110
#define SPARK_WIDTH_MIN 10
#define PART_INDENT 2
/* A set has one at a time, but a reload may replace it. */
#define REMAINDERS_MAX 4
#define GONE " (gone)"

enum {
	TOTAL,
	MEAN,
	PEAK,
	AT,
	N_NUMBERS
};

static const char *const titles[N_NUMBERS] = { "TOTAL", "MEAN", "PEAK", "AT" };

/* The same for all events, so that their sparklines share one time axis. */
struct widths {
	/* Of the first column, and of the longest title of a row. */
	size_t label, title;
	size_t numbers[N_NUMBERS];
	/* How many of those columns are shown. */
	size_t n_numbers;
	size_t spark;
	/* Some row has that mark behind its title. */
	bool any_gone;
};

struct choice {
	/* The ranked rows, and then the remainder if it is not among them. */
	const struct trace *traces[REPORT_ROWS_MAX + REMAINDERS_MAX];
	size_t n_ranked, count;
	size_t active;
};

static void choose(const struct report *report, size_t track, struct choice *choice)
{
	const struct timeline *timeline = &report->timeline;

	choice->n_ranked = timeline_busiest(timeline, track, report->order, choice->traces,
	                                    report->rows ?: DEFAULT_ROWS, &choice->active);
	choice->count = choice->n_ranked;
	if (!timeline->remainder_apart || choice->count == 0 || choice->traces[0]->is_remainder)
		return;
	for (size_t i = 0; i < timeline->n_traces && choice->count < ARRAY_SIZE(choice->traces);
	     i++)
		if (timeline->traces[i]->is_remainder &&
		    series_is_active(trace_series(timeline->traces[i], track)))
			choice->traces[choice->count++] = timeline->traces[i];
}

/* With a year and a zone, the lines of a narrow terminal would wrap. */
static struct human peak_time(const struct report *report, uint64_t usec)
{
	struct human time = report_time(report, usec, false);
	const char *zone = strrchr(time.text, ' '), *day = time.text + strlen("YYYY-");

	if (!zone || display_columns() >= WIDE_COLUMNS || report_changes_zone(report))
		return time;
	return human_printf("%.*s", (int)(zone - day), day);
}

static void format_numbers(const struct report *report, const struct track *track,
                           const struct series *series, struct human numbers[N_NUMBERS])
{
	double mean = series->area / (double)MAX(series->measured_usec, 1);

	numbers[TOTAL] = track->is_metric
	                         ? human_printf("-")
	                         : reading_amount(series->count, series->estimated, &track->unit);
	numbers[MEAN] = reading_text((struct reading){
	        .value = mean, .estimated = series->estimated, .is_time = track->unit.is_time });
	numbers[PEAK] = reading_text(series->peak);
	numbers[AT] = peak_time(report, series->peak_time_usec);
}

/* A part has no peak: only its sum is kept. */
static void format_part(const struct track *track, const struct series *series, uint64_t count,
                        struct human numbers[N_NUMBERS])
{
	bool estimated = series->estimated || series->breakdown.sampled;

	numbers[TOTAL] = reading_amount(count, estimated, &track->unit);
	numbers[MEAN] = reading_text(
	        reading_of_count(count, series->measured_usec, estimated, &track->unit));
	numbers[PEAK] = numbers[AT] = (struct human){ "" };
}

/* One line of a row's parts. The last may be that of the rest. */
struct part_line {
	const char *name;
	uint64_t count;
	struct human more;
};

static bool get_part_line(const struct parts *parts, size_t index, struct part_line *ret)
{
	if (index < parts->n_shown) {
		ret->name = parts->sorted[index]->name;
		ret->count = parts->sorted[index]->delta;
		return true;
	}
	ret->more = parts_more(parts);
	ret->name = ret->more.text;
	ret->count = parts->rest;
	return index == parts->n_shown && index > 0 && parts->n_more > 0;
}

static void widen(struct widths *widths, size_t label, const struct human numbers[N_NUMBERS])
{
	widths->label = MAX(widths->label, label);
	for (size_t i = 0; i < N_NUMBERS; i++)
		widths->numbers[i] = MAX(widths->numbers[i], strlen(numbers[i].text));
}

static void measure_row(const struct report *report, size_t index, const struct trace *trace,
                        struct widths *widths)
{
	const struct track *track = &report->timeline.tracks[index];
	const struct series *series = trace_series(trace, index);
	AUTO_CLEAR(buffer) name = { 0 };
	AUTO_CLEAR(parts) parts = { 0 };
	struct human numbers[N_NUMBERS];
	struct part_line line;

	format_numbers(report, track, series, numbers);
	widths->title = MAX(widths->title, display_width(report_title(report, trace)));
	widths->any_gone |= trace->gone;
	widen(widths, widths->title + (widths->any_gone ? strlen(GONE) : 0), numbers);
	if (parts_rank(&parts, &series->breakdown, SUBTOTAL_DELTA, report->parts) < 0)
		return;
	for (size_t i = 0; get_part_line(&parts, i, &line); i++) {
		format_part(track, series, line.count, numbers);
		widen(widths,
		      PART_INDENT + parts_add_name(&name, line.name, &report->titles, SIZE_MAX),
		      numbers);
	}
}

static struct widths measure(const struct report *report)
{
	const struct timeline *timeline = &report->timeline;
	struct widths widths = { strlen(reading_key_title(report->set->by)),
		                 .numbers = { 5, 5, 5 } };
	size_t room = display_columns() ?: DEFAULT_COLUMNS, fixed = 4;
	struct choice choice;

	for (size_t i = 0; i < timeline->n_tracks; i++) {
		choose(report, i, &choice);
		for (size_t j = 0; choice.active > 0 && j < choice.count; j++)
			measure_row(report, i, choice.traces[j], &widths);
	}
	widths.n_numbers = report->order == ORDER_PEAK || room >= WIDE_COLUMNS ? N_NUMBERS : AT;
	for (size_t k = 0; k < widths.n_numbers; k++)
		fixed += widths.numbers[k] + 2;
	room = MAX(room, fixed + 3 * SPARK_WIDTH_MIN) - fixed;
	widths.label = MIN(widths.label, room * 3 / 5);
	widths.spark = MIN(room - widths.label, SPARK_WIDTH_MAX);
	/* Whole characters for each sample, when there are few. */
	if (timeline->n_ticks < widths.spark)
		widths.spark -= widths.spark % timeline->n_ticks;
	return widths;
}

/* An end of the sparklines: "14:03:07", or if they span a day "12-29 14:03". */
static struct human name_end(const struct timeline *timeline, uint64_t usec)
{
	if (timeline->end <= TIMELINE_DATED_USEC)
		return human_time(usec, false);
	return human_day_time(usec);
}

static void add_titles(const struct report *report, const struct widths *widths, struct buffer *out)
{
	const struct timeline *timeline = &report->timeline;
	struct human from = name_end(timeline, stretch_start_time(timeline->axis.stretches));
	int rest = (int)widths->spark - (int)strlen(from.text);

	buffer_printf(out, "\n  %-*s", (int)widths->label, reading_key_title(report->set->by));
	for (size_t k = 0; k < widths->n_numbers; k++)
		buffer_printf(out, "  %*s", (int)widths->numbers[k], titles[k]);
	buffer_printf(out, "  %s", rest >= 0 ? from.text : "");
	if (rest > (int)strlen(from.text))
		buffer_printf(out, "%*s", rest, name_end(timeline, timeline->end_time_usec).text);
	buffer_add_char(out, '\n');
}

static void add_numbers(const struct widths *widths, const struct human numbers[N_NUMBERS],
                        struct buffer *out)
{
	for (size_t i = 0; i < widths->n_numbers; i++)
		buffer_printf(out, "  %*s", (int)widths->numbers[i], numbers[i].text);
	buffer_add_string(out, "  ");
}

static void add_breakdown(const struct report *report, size_t track, const struct trace *trace,
                          const struct widths *widths, struct buffer *out)
{
	const struct series *series = trace_series(trace, track);
	AUTO_CLEAR(buffer) sentence = { 0 };
	AUTO_CLEAR(parts) parts = { 0 };
	struct human numbers[N_NUMBERS];
	struct part_line line;

	out->failed |= parts_rank(&parts, &series->breakdown, SUBTOTAL_DELTA, report->parts) < 0;
	for (size_t i = 0; get_part_line(&parts, i, &line); i++) {
		size_t room = widths->label - PART_INDENT;

		buffer_printf(out, "  %*s", PART_INDENT, "");
		room -= parts_add_name(out, line.name, &report->titles, room);
		buffer_printf(out, "%*s", (int)room, "");
		format_part(&report->timeline.tracks[track], series, line.count, numbers);
		add_numbers(widths, numbers, out);
		buffer_printf(out, "%s\n", parts_share(&parts, line.count).text);
	}
	report_add_distribution(report, track, trace, &sentence);
	if (sentence.size > 0 || sentence.failed) {
		buffer_printf(out, "  %*s", PART_INDENT, "");
		display_move_line(out, &sentence);
	}
}

/* Their sparklines are on the scale of all rows up to `end`. */
static void add_range(const struct report *report, size_t track, const struct choice *choice,
                      size_t start, size_t end, const struct widths *widths, struct buffer *out)
{
	double low = 0, high = trace_series(choice->traces[0], track)->peak.value;

	for (size_t i = 0; i < end; i++) {
		low = fmin(low, trace_series(choice->traces[i], track)->low);
		high = fmax(high, trace_series(choice->traces[i], track)->peak.value);
	}
	for (size_t i = start; i < end; i++) {
		const struct trace *trace = choice->traces[i];
		const char *mark = trace->gone ? GONE : "";
		size_t room = widths->label - strlen(mark), used;
		struct bin bins[SPARK_WIDTH_MAX] = { 0 };
		struct human numbers[N_NUMBERS];

		buffer_add_string(out, "  ");
		used = display_add_cut(out, report_title(report, trace), room, CUT_MIDDLE);
		buffer_printf(out, "%s%*s", mark, (int)(room - used), "");
		format_numbers(report, &report->timeline.tracks[track], trace_series(trace, track),
		               numbers);
		add_numbers(widths, numbers, out);
		series_bin(trace_series(trace, track), 0, (double)report->timeline.end, bins,
		           widths->spark);
		spark_add(out, bins, widths->spark, low, high);
		buffer_add_char(out, '\n');
		add_breakdown(report, track, trace, widths, out);
	}
}

/* The remainder must not flatten the sparklines of the rows. */
static void add_rows(const struct report *report, size_t track, const struct choice *choice,
                     const struct widths *widths, struct buffer *out)
{
	add_range(report, track, choice, 0, choice->n_ranked, widths, out);
	if (choice->active > choice->n_ranked)
		buffer_printf(out, "  and %zu more; see --rows\n",
		              choice->active - choice->n_ranked);
	add_range(report, track, choice, choice->n_ranked, choice->count, widths, out);
}

/* The marks that have been shown. */
struct legend {
	bool estimated, incomplete;
};

static void add_to_legend(const struct timeline *timeline, size_t track,
                          const struct choice *choice, struct legend *legend)
{
	/* "0 throughout" speaks for every row, and has the marks of all. */
	bool all = choice->count > 0 && choice->active == 0;

	for (size_t i = 0; i < (all ? timeline->n_traces : choice->count); i++) {
		const struct series *series =
		        trace_series(all ? timeline->traces[i] : choice->traces[i], track);

		legend->estimated |= series->estimated || series->breakdown.sampled;
		legend->incomplete |= series->incomplete;
	}
}

/* Where the terminal would wrap, the peak's row is not named if it is the next line. */
static void add_peak(const struct report *report, size_t track, const struct trace *next,
                     struct buffer *sentence)
{
	const struct trace *trace = report_highest(report, track);
	size_t lead_size = sentence->size;

	report_add_peak(report, track, trace, true, sentence);
	if (trace != next ||
	    display_width(buffer_string(sentence) ?: "") <= (display_columns() ?: SIZE_MAX))
		return;
	sentence->size = lead_size;
	report_add_peak(report, track, trace, false, sentence);
}

static void add_note(void *notes, struct buffer *note)
{
	display_move_line(notes, note);
}

int report_print(struct report *report)
{
	const struct timeline *timeline = &report->timeline;
	AUTO_CLEAR(buffer) sentence = { 0 };
	AUTO_CLEAR(buffer) notes = { 0 };
	AUTO_CLEAR(buffer) out = { 0 };
	struct widths widths = measure(report);
	struct legend legend = { 0 };
	bool first = true;
	struct choice choice;

	if (titles_fit(&report->titles, widths.label - (widths.any_gone ? strlen(GONE) : 0)) < 0)
		return -ENOMEM;
	buffer_printf(&sentence, "%s: ", report->set->name);
	report_add_period(report, &sentence);
	display_move_line(&out, &sentence);
	for (size_t i = 0; i < timeline->n_tracks; i++) {
		choose(report, i, &choice);
		add_to_legend(timeline, i, &choice, &legend);
		if (choice.count == 0) {
			report_add_unmeasured(report, i, &sentence);
		} else {
			report_add_name(report, i, &sentence);
			buffer_add_string(&sentence, ": ");
			add_peak(report, i, choice.traces[0], &sentence);
		}
		if (choice.active == 0) {
			display_move_line(&notes, &sentence);
			continue;
		}
		if (TAKE(first, false))
			add_titles(report, &widths, &out);
		else
			buffer_add_char(&out, '\n');
		display_move_line(&out, &sentence);
		add_rows(report, i, &choice, &widths, &out);
	}
	notes_write(report, report->rows ?: DEFAULT_ROWS, add_note, &notes);
	if (legend.estimated)
		buffer_printf(&notes, "~ marks an estimate%s\n",
		              legend.incomplete ? ", or an incomplete value, which may lack counts"
		                                : "");
	if (!buffer_string(&out) || !buffer_string(&notes))
		return -ENOMEM;
	printf("%s%s%s", out.data, notes.size > 0 ? "\n" : "", notes.data);
	return 0;
}
