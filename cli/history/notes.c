#include "history/notes.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"

/* Of gaps, and of steps of the clock. */
#define LISTED_MAX 5

struct notes {
	const struct report *report;
	struct buffer text;
	note_fn emit;
	void *userdata;
};

static void notes_clear(struct notes *notes)
{
	buffer_clear(&notes->text);
}

static void end_note(struct notes *notes)
{
	notes->emit(notes->userdata, &notes->text);
}

static struct human time_of(const struct notes *notes, uint64_t usec)
{
	return report_time(notes->report, usec, false);
}

static uint64_t gap_before(const struct stretch *stretch)
{
	return stretch->start - stretch[-1].end;
}

/* Whether a gap begins or ends at that place, so that a row may have lived on in it. */
static bool borders_gap(const struct time_axis *axis, uint64_t place)
{
	for (const struct stretch *at = axis->stretches + 1; at <= time_axis_last(axis); at++)
		if (gap_before(at) > 0 && (at->start == place || at[-1].end == place))
			return true;
	return false;
}

static void add_edge(struct notes *notes, const char *word, const struct trace_edge *edge,
                     const char *doubt)
{
	buffer_printf(&notes->text, " %s %s%s", word, time_of(notes, edge->time_usec).text,
	              borders_gap(&notes->report->timeline.axis, edge->place) ? doubt : "");
}

static void note_life(struct notes *notes, const struct trace *trace)
{
	buffer_printf(&notes->text, "%s: lived",
	              titles_get_whole(&notes->report->titles, trace->index));
	if (trace->n_lives > 1)
		buffer_printf(&notes->text, " %zu times", trace->n_lives);
	/* One that is there at the start may be older. */
	if (trace->first.place > 0)
		add_edge(notes, "from", &trace->first, " or earlier");
	if (trace->gone)
		add_edge(notes, "until", &trace->last, " or later");
	end_note(notes);
}

static void note_lives(struct notes *notes, size_t rows)
{
	const struct timeline *timeline = &notes->report->timeline;
	AUTO_FREE bool *shown = calloc(notes->report->titles.n + 1, sizeof(*shown));
	const struct trace *chosen[REPORT_ROWS_MAX];

	if (!shown) {
		notes->text.failed = true;
		end_note(notes);
		return;
	}
	for (size_t i = 0; i < timeline->n_tracks; i++) {
		size_t active, n = timeline_busiest(timeline, i, notes->report->order, chosen, rows,
		                                    &active);

		while (active > 0 && n > 0)
			shown[chosen[--n]->index] = true;
	}
	for (size_t i = 0; i < timeline->n_traces; i++) {
		const struct trace *trace = timeline->traces[i];

		if (shown[trace->index] && (trace->gone || trace->n_lives > 1))
			note_life(notes, trace);
	}
}

/* The length of the shortest gap that is among the longest few. */
static uint64_t shortest_listed(const struct time_axis *axis)
{
	uint64_t longest[LISTED_MAX] = { 0 };

	for (size_t i = 1; i < axis->n_stretches; i++) {
		uint64_t gap = gap_before(&axis->stretches[i]);

		for (size_t j = 0; j < LISTED_MAX; j++)
			if (gap > longest[j])
				gap = TAKE(longest[j], gap);
	}
	return longest[LISTED_MAX - 1];
}

/* The clock showed the range twice, and what came between was not asked for. */
static bool is_out_of_range(const struct report *report, const struct stretch *stretch)
{
	const struct past_range *range = &report->range;
	uint64_t slack = 2 * report->interval_usec + USEC_PER_SEC;

	return range->as_recorded && stretch_clock_jump(stretch) < 0 &&
	       (stretch_start_time(stretch) <= range->since_usec + slack ||
	        (range->until_usec > 0 && stretch[-1].end_time_usec + slack >= range->until_usec));
}

static void note_gaps(struct notes *notes)
{
	static const char *const causes[] = {
		[BREAK_EPOCH] = "counterd or the set was not running",
		[BREAK_TICKS_LOST] = "those samples were lost",
		[BREAK_TIME] = "counterd or the machine was asleep",
	};
	const struct time_axis *axis = &notes->report->timeline.axis;
	uint64_t shortest = shortest_listed(axis), rest_usec = 0;
	size_t ties = LISTED_MAX, n_rest = 0;

	for (size_t i = 1; i < axis->n_stretches; i++)
		ties -= gap_before(&axis->stretches[i]) > shortest;
	for (size_t i = 1; i < axis->n_stretches; i++) {
		const struct stretch *stretch = &axis->stretches[i];
		uint64_t gap = gap_before(stretch);

		if (gap == 0)
			continue;
		if (gap < shortest || (gap == shortest && ties == 0)) {
			n_rest++;
			rest_usec += gap;
			continue;
		}
		ties -= gap == shortest;
		buffer_printf(&notes->text, "gap of %s after %s: %s", human_duration(gap).text,
		              time_of(notes, stretch[-1].end_time_usec).text,
		              stretch->cause == BREAK_TICKS_LOST &&
		                              is_out_of_range(notes->report, stretch)
		                      ? "the clock showed times outside the range"
		                      : causes[stretch->cause]);
		end_note(notes);
	}
	if (n_rest > 0) {
		buffer_printf(&notes->text, "and %zu more gap%s, of %s in all", n_rest,
		              n_rest == 1 ? "" : "s", human_duration(rest_usec).text);
		end_note(notes);
	}
}

static void note_clock_steps(struct notes *notes)
{
	const struct time_axis *axis = &notes->report->timeline.axis;
	size_t n = 0;

	for (size_t i = 1; i < axis->n_stretches; i++) {
		const struct stretch *stretch = &axis->stretches[i];
		int64_t jump = stretch_clock_jump(stretch);

		if (jump == 0 || ++n > LISTED_MAX)
			continue;
		buffer_printf(&notes->text, "the clock was set %s by %s after %s",
		              jump > 0 ? "forward" : "back",
		              human_duration(jump > 0 ? (uint64_t)jump : -(uint64_t)jump).text,
		              time_of(notes, stretch[-1].end_time_usec).text);
		end_note(notes);
	}
	if (n > LISTED_MAX) {
		buffer_printf(&notes->text, "the clock was set %zu times in all", n);
		end_note(notes);
	}
}

/* Where the samples begin later than was asked for, or end earlier. */
static void note_ends(struct notes *notes)
{
	const struct report *report = notes->report;
	const struct past_range *range = &report->range;
	const struct stretch *first = report->timeline.axis.stretches;
	const struct stretch *last = time_axis_last(&report->timeline.axis);
	uint64_t slack = 2 * report->interval_usec + USEC_PER_SEC;
	uint64_t start = stretch_start_time(first), end = last->end_time_usec;
	uint64_t start_now = start + (uint64_t)first->clock_step_usec;
	uint64_t end_now = end + (uint64_t)last->clock_step_usec;

	if (range->since_usec > 0 &&
	    (range->as_recorded ? start : start_now) > range->since_usec + slack) {
		buffer_printf(&notes->text, "no samples before %s: ", time_of(notes, start).text);
		if (report->lacks_disk)
			past_add_limit(&notes->text, report->set, "disk");
		else if (start_now <= report->set->kept.since_usec + slack)
			past_add_limit(&notes->text, report->set, report->set->kept.limit);
		else
			buffer_add_string(&notes->text, "the range begins in a gap");
		end_note(notes);
	}
	if (range->until_usec > 0 && (range->as_recorded ? end : end_now) + slack <
	                                     MIN(range->until_usec, report->now_usec)) {
		buffer_printf(&notes->text, "no samples after %s: %s", time_of(notes, end).text,
		              end_now + slack >= report->set->kept.until_usec
		                      ? "recording ended then"
		                      : "the range ends in a gap");
		end_note(notes);
	}
}

static void note_rows(struct notes *notes)
{
	const struct timeline *timeline = &notes->report->timeline;

	if (timeline->n_traces == 0) {
		buffer_add_string(&notes->text, "no rows");
		end_note(notes);
	}
	if (timeline->omitted_rows > 0) {
		buffer_printf(&notes->text, "rows omitted: up to %" PRIu64, timeline->omitted_rows);
		end_note(notes);
	}
	if (timeline->incomplete) {
		buffer_add_string(&notes->text, READING_ROWS_MISSING);
		end_note(notes);
	}
}

void notes_write(const struct report *report, size_t rows, note_fn emit, void *userdata)
{
	AUTO_CLEAR(notes) notes = { .report = report, .emit = emit, .userdata = userdata };

	note_lives(&notes, rows);
	note_ends(&notes);
	note_gaps(&notes);
	note_clock_steps(&notes);
	if (report->coarse_usec > 0) {
		buffer_printf(&notes.text, "until %s only summaries are kept, of up to %s each",
		              time_of(&notes, report->coarse_until_usec).text,
		              human_duration(report->coarse_usec).text);
		end_note(&notes);
	}
	note_rows(&notes);
}
