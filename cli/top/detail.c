#include "top/detail.h"

#include <math.h>
#include <sys/param.h>

#include "top/grid.h"
#include "top/terminal.h"
#include "view/distribution.h"
#include "view/parts.h"

#define GAP 2
#define NUMBER_WIDTH 9
#define SHARE_WIDTH 6
#define BAR_WIDTH_MAX 60
/* The fewest lines that the grid keeps below its titles. */
#define GRID_LINES_MIN 3
/* A title, and a sentence each for the parts and the distribution. */
#define HEIGHT_MIN 3
/* From these on, parts and distribution go side by side; from these on, one above the other. */
#define SIDE_BY_SIDE_WIDTH 76
#define STACKED_LINES 9
#define BARS_MAX 256

struct box {
	int y, x, height, width;
};

struct detail {
	const struct breakdown *breakdown;
	const struct unit *unit;
	bool estimated;
	/* Parts are rates over this time; or sums, if it is 0. */
	uint64_t usec;
	/* For the parts that are other rows. */
	const struct titles *rows;
};

static bool has_breakdown(const struct sheet *sheet, size_t index)
{
	const struct track *track = &sheet->level->timeline.tracks[index];
	const struct catalog_event *event = catalog_event(sheet->level->set, track->name);

	return !track->is_metric && (event->keyed || event->histogram) &&
	       !catalog_event_is_uncounted(event);
}

/* n_tracks if there is none. */
static size_t first_with_breakdown(const struct sheet *sheet)
{
	size_t i = 0;

	while (i < sheet->level->timeline.n_tracks && !has_breakdown(sheet, i))
		i++;
	return i;
}

/* The line's own event, else the first that has had any in its row, else the first that could. */
static size_t choose_track(const struct sheet *sheet, const struct sheet_line *line)
{
	if (has_breakdown(sheet, line->track))
		return line->track;
	for (size_t i = 0; i < sheet->level->timeline.n_tracks; i++) {
		const struct breakdown *sum = &trace_series(line->trace, i)->breakdown;

		if (has_breakdown(sheet, i) && sum->n_parts + sum->n_buckets > 0)
			return i;
	}
	return first_with_breakdown(sheet);
}

static bool is_wanted(const struct sheet *sheet)
{
	return sheet->n_unfiltered > 0 && !sheet->top->hides_detail &&
	       first_with_breakdown(sheet) < sheet->level->timeline.n_tracks;
}

int detail_height(const struct sheet *sheet, int room)
{
	size_t n_lines = sheet->n_unfiltered + (sheet->remainder.row != NULL);
	int lines = room - GRID_TITLE_LINES;
	int n_rows = (int)MIN(MAX(n_lines, GRID_LINES_MIN), (size_t)MAX(lines, 0));

	if (!is_wanted(sheet) || lines < GRID_LINES_MIN + HEIGHT_MIN)
		return 0;
	/* What the rows leave, and else half, but no more than a distribution needs. */
	return MAX(lines - n_rows - 1, MIN(lines / 2, 16));
}

static void draw_bar(int y, int x, int width, uint64_t amount, uint64_t most)
{
	static const char *const eighths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
	bool unicode = display_is_unicode();
	int length = (int)ceil(8.0 * MIN(width, BAR_WIDTH_MAX) * (double)amount / (double)most);

	for (; length > 0; length -= 8)
		x = terminal_put(y, x, 1, STYLE_SPARK, CUT_END,
		                 !unicode     ? "#"
		                 : length < 8 ? eighths[length]
		                              : "█");
}

static struct human show_part(const struct detail *detail, uint64_t count)
{
	bool estimated = detail->estimated || detail->breakdown->sampled;
	struct reading rate = reading_of_count(count, detail->usec, estimated, detail->unit);

	if (detail->usec == 0)
		return reading_amount(count, estimated, detail->unit);
	return human_printf("%s%s", reading_text(rate).text,
	                    reading_rate_suffix(detail->unit).text);
}

static int draw_parts(const struct detail *detail, struct box box)
{
	size_t lines = (size_t)box.height;
	AUTO_CLEAR(buffer) name = { 0 };
	AUTO_CLEAR(parts) parts = { 0 };
	int name_width = (int)strlen("and 999 more"), number_width = NUMBER_WIDTH, x;
	int r = parts_rank(&parts, detail->breakdown, SUBTOTAL_DELTA, lines);

	if (r == 0 && parts.n_more > 0)
		r = parts_rank(&parts, detail->breakdown, SUBTOTAL_DELTA, lines - 1);
	if (r < 0)
		return r;
	for (size_t i = 0; i < parts.n_shown; i++) {
		size_t width = parts_add_name(&name, parts.sorted[i]->name, detail->rows, SIZE_MAX);

		buffer_reset(&name);
		name_width = MAX(name_width, (int)width);
		number_width = MAX(number_width,
		                   (int)strlen(show_part(detail, parts.sorted[i]->delta).text));
	}
	name_width = MAX(MIN(name_width, box.width - number_width - SHARE_WIDTH - 2), 1);
	x = box.x + name_width + 1;
	for (size_t i = 0; i < parts.n_shown + (parts.n_more > 0); i++, buffer_reset(&name)) {
		bool is_rest = i == parts.n_shown;
		uint64_t count = is_rest ? parts.rest : parts.sorted[i]->delta;
		enum style style = is_rest ? STYLE_FAINT : STYLE_PLAIN;
		int y = box.y + (int)i, bar_x = x + number_width + 1 + SHARE_WIDTH + 1;

		parts_add_name(&name, is_rest ? parts_more(&parts).text : parts.sorted[i]->name,
		               detail->rows, (size_t)name_width);
		if (!buffer_string(&name))
			return -ENOMEM;
		terminal_put(y, box.x, name_width, style, CUT_END, name.data);
		terminal_printf(y, x, detail->estimated || parts.estimated ? STYLE_WARNING : style,
		                "%*s %*s", number_width, show_part(detail, count).text, SHARE_WIDTH,
		                parts_share(&parts, count).text);
		draw_bar(y, bar_x, box.x + box.width - bar_x, count, parts.sum);
	}
	return 0;
}

/* Neighbouring buckets share a bar until all fit. From 4 on, a bar ends at a power of two. */
static unsigned buckets_per_bar(unsigned first, unsigned last, unsigned n_bars)
{
	unsigned per_bar = 1;

	while (howmany(last, per_bar) - howmany(first, per_bar) >= n_bars)
		per_bar += MIN(per_bar, 4);
	return per_bar;
}

/* It needs two lines, and an occurrence. */
static void draw_histogram(const struct detail *detail, struct box box)
{
	const struct breakdown *breakdown = detail->breakdown;
	unsigned first = BARS_MAX, last = 0, per_bar;
	uint64_t counts[BARS_MAX] = { 0 }, most = 0;
	int size_width = 0, count_width, bar_x;

	for (size_t i = 0; i < breakdown->n_buckets; i++) {
		if (breakdown->buckets[i].delta == 0)
			continue;
		last = bucket_number(breakdown->buckets[i].bound);
		first = MIN(first, last);
	}
	per_bar = buckets_per_bar(first, last, (unsigned)box.height);
	first = howmany(first, per_bar);
	last = howmany(last, per_bar);
	for (size_t i = 0; i < breakdown->n_buckets; i++)
		counts[howmany(bucket_number(breakdown->buckets[i].bound), per_bar)] +=
		        breakdown->buckets[i].delta;
	for (unsigned i = first; i <= last; i++) {
		struct human size = reading_amount(bucket_bound(i * per_bar), false, detail->unit);

		size_width = MAX(size_width, (int)strlen(size.text));
		most = MAX(most, counts[i]);
	}
	count_width = (int)strlen(human_count(most).text);
	for (unsigned i = first; i <= last; i++) {
		int y = box.y + (int)(i - first);

		bar_x = terminal_printf(
		        y, box.x, counts[i] > 0 ? STYLE_PLAIN : STYLE_FAINT, "%s %*s  %*s ",
		        display_is_unicode() ? "≤" : "<=", size_width,
		        reading_amount(bucket_bound(i * per_bar), false, detail->unit).text,
		        count_width, human_count(counts[i]).text);
		draw_bar(y, bar_x, box.x + box.width - bar_x, counts[i], most);
	}
}

/* The figures take a second line if they must and can. The bars get the rest. */
static void draw_distribution(const struct detail *detail, struct box box)
{
	struct distribution distribution = distribution_of(detail->breakdown, SUBTOTAL_DELTA);
	enum style style = detail->estimated ? STYLE_WARNING : STYLE_STRONG;
	struct human count = human_printf("count %s%s", detail->estimated ? "~" : "",
	                                  human_count(distribution.count).text);
	struct human figures[QUANTILE_COUNT];
	int width = (int)strlen(count.text), x = box.x, y = box.y;

	for (enum quantile i = 0; i < QUANTILE_COUNT; i++) {
		figures[i] = human_printf(
		        "%s %s", quantile_name(i),
		        reading_amount(distribution.bounds[i], detail->estimated, detail->unit)
		                .text);
		width += GAP + (int)strlen(figures[i].text);
	}
	if (width <= box.width || distribution.count == 0)
		x = terminal_printf(y, x, style, "%s", count.text) + GAP;
	else if (box.height > 1)
		terminal_printf(y++, x, style, "%s", count.text);
	if (distribution.count == 0)
		return;
	for (size_t i = 0; i < QUANTILE_COUNT; i++)
		if (x + (int)strlen(figures[i].text) <= box.x + box.width)
			x = terminal_printf(y, x, style, "%s", figures[i].text) + GAP;
	box.height -= y + 1 - box.y;
	box.y = y + 1;
	if (box.height >= 2)
		draw_histogram(detail, box);
}

static int draw_sentence(const struct detail *detail, struct box box)
{
	AUTO_CLEAR(buffer) text = { 0 };

	parts_add_sentence(&text, detail->breakdown, detail->rows, SIZE_MAX, (size_t)box.width);
	if (!buffer_string(&text))
		return -ENOMEM;
	terminal_put(box.y, box.x, box.width, STYLE_PLAIN, CUT_END, text.data);
	return 0;
}

static int draw_body(const struct detail *detail, const struct catalog_event *event, struct box box)
{
	struct box first = box, second = box;

	if (event->keyed && event->histogram && box.width >= SIDE_BY_SIDE_WIDTH) {
		first.width = MIN(box.width / 2, 90);
		second.x += first.width + GAP;
		second.width -= first.width + GAP;
	} else if (event->keyed && event->histogram) {
		/* In few lines, the distribution is just its figures. */
		first.height = box.height >= STACKED_LINES ? box.height / 2 - 1 : box.height - 1;
		second.y += first.height + (box.height >= STACKED_LINES);
		second.height = box.y + box.height - second.y;
	}
	if (event->histogram)
		draw_distribution(detail, second);
	if (!event->keyed)
		return 0;
	return first.height > 1 ? draw_parts(detail, first) : draw_sentence(detail, first);
}

/* "fsync in web.service, last 1s". The time is the last to be cut. */
static void draw_title(const struct sheet *sheet, const struct sheet_line *line, const char *event,
                       uint64_t usec, int y)
{
	struct human time = human_printf(", %s%s %s ", sheet->top->cumulative ? "sum of the " : "",
	                                 sheet_recent_word(sheet), human_duration(usec).text);
	const char *hint = sheet->top->cumulative ? " c latest  d hide " : " c sum  d hide ";
	int end = terminal_width() - (int)strlen(time.text), x;

	for (x = 0; x < terminal_width(); x++)
		terminal_put(y, x, 1, STYLE_FAINT, CUT_END, display_is_unicode() ? "─" : "-");
	x = terminal_printf(y, 1, STYLE_PLAIN, " ");
	x = terminal_put(y, x, sheet->turned ? end - x : (end - x) / 2, STYLE_SORTED, CUT_END,
	                 event);
	if (!sheet->turned) {
		x = terminal_put(y, x, end - x, STYLE_PLAIN, CUT_END, " in ");
		x = terminal_put(y, x, end - x, STYLE_STRONG, CUT_MIDDLE, line->label);
	}
	x = terminal_printf(y, x, STYLE_PLAIN, "%s", time.text);
	if (x + (int)strlen(hint) + 2 <= terminal_width())
		terminal_printf(y, terminal_width() - (int)strlen(hint) - 1, STYLE_FAINT, "%s",
		                hint);
}

int detail_draw(const struct sheet *sheet, const struct sheet_line *line, int y, int end)
{
	const struct top *top = sheet->top;
	size_t index = choose_track(sheet, line);
	const struct track *track = &sheet->level->timeline.tracks[index];
	const struct catalog_event *event = catalog_event(sheet->level->set, track->name);
	const struct series *series = trace_series(line->trace, index);
	uint64_t usec = counterd_sample_duration_usec(sheet->sample);
	AUTO_CLEAR(breakdown) latest = { 0 };
	AUTO_CLEAR(titles) rows = { .keys_are_rows = true };
	struct detail detail = { &latest, &track->unit, series->latest.estimated, MAX(usec, 1) };
	uint64_t amount = series->latest.delta;

	if (top->cumulative) {
		detail = (struct detail){ &series->breakdown, &track->unit, series->estimated };
		usec = series->measured_usec;
		amount = series->count;
	} else if (subtotals_add(&latest, line->row, track->name) < 0) {
		return -ENOMEM;
	}
	if (detail.breakdown->n_parts > 0 && strcmp(sheet->level->set->by, "cgroup") == 0)
		titles_add_sample(&rows, sheet->level->set->by, sheet->sample);
	if (titles_fit(&rows, SIZE_MAX) < 0)
		return -ENOMEM;
	detail.rows = &rows;
	draw_title(sheet, line, track->name, usec, y++);
	if (series->latest.reason && (!top->cumulative || usec == 0))
		terminal_printf(y, 1, STYLE_FAINT, "not measured: %s", series->latest.reason);
	else if (amount == 0 && detail.breakdown->n_buckets == 0)
		terminal_printf(y, 1, STYLE_FAINT, "%s in this time",
		                detail.estimated ? "none was seen" : "none");
	else
		return draw_body(&detail, event,
		                 (struct box){ y, 1, end - y, terminal_width() - 2 });
	return 0;
}
