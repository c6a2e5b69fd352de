#include "top/bars.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "top/drill.h"
#include "top/terminal.h"
#include "top/travel.h"

#define CRUMB_WIDTH_MIN 8
/* From this width on, the time of the past has its date and zone. */
#define DATED_WIDTH 50

static enum style head_style(const struct top *top)
{
	return replay_is_active(&top->replay) ? STYLE_PAST_BAR : STYLE_BAR;
}

static void draw_tabs(const struct top *top, int x, int end)
{
	size_t count = top_n_tabs(top), current = top_tab(top);
	size_t first = current < count ? current : 0;

	/* As many of the tabs before this one as leave it room. */
	for (int used = x + (int)display_width(top->levels->title) + 2; first > 0; first--) {
		used += (int)display_width(top_tab_title(top, first - 1)) + 2;
		if (used > end)
			break;
	}
	for (size_t i = first; i < count && x < end; i++) {
		enum style style = i == current ? STYLE_TAB : head_style(top);

		x = terminal_put(0, x, end - x, style, CUT_END, i == current ? "[" : " ");
		x = terminal_put(0, x, end - x, style, CUT_END, top_tab_title(top, i));
		x = terminal_put(0, x, end - x, style, CUT_END, i == current ? "]" : " ");
	}
}

static int crumbs_width(const struct top *top, size_t first, int each)
{
	int width = 0;

	for (size_t i = first; i <= top->depth; i++)
		width += MIN((int)display_width(top->levels[i].title), each) + (i > 0 ? 3 : 0);
	return width;
}

/* "services > nginx.service > nginx (812)". The longest are cut, and then the first left out. */
static void draw_breadcrumb(const struct top *top, int x, int end)
{
	size_t first = 0;
	int each = end - x;

	while (first < top->depth && crumbs_width(top, first, CRUMB_WIDTH_MIN) > end - x)
		first++;
	while (each > 1 && crumbs_width(top, first, each) > end - x)
		each--;
	for (size_t i = first; i <= top->depth; i++) {
		if (i > 0)
			x = terminal_put(0, x, end - x, STYLE_BAR, CUT_END, " > ");
		x = terminal_put(0, x, MIN(each, end - x), i == top->depth ? STYLE_TAB : STYLE_BAR,
		                 CUT_MIDDLE, top->levels[i].title);
	}
}

/* "2026-03-01 14:03:07 CET", with milliseconds where steps would otherwise look alike. */
static struct human past_clock(const struct sheet *sheet)
{
	uint64_t usec = counterd_sample_time_usec(sheet->sample);
	struct human date = human_date(usec);

	if (terminal_width() < DATED_WIDTH)
		return human_time(usec, false);
	return human_printf("%.*s %s%s", (int)strcspn(date.text, " "), date.text,
	                    human_time(usec, level_step_usec(sheet->level) < USEC_PER_SEC).text,
	                    strrchr(date.text, ' ') ?: "");
}

static void draw_head(const struct sheet *sheet)
{
	const struct top *top = sheet->top;
	bool past = replay_is_active(&top->replay);
	const char *mark = past ? "PAST  " : top->frozen ? "FROZEN  " : "";
	struct human clock = !sheet->sample ? (struct human){ "" }
	                     : past         ? past_clock(sheet)
	                            : human_time(counterd_sample_time_usec(sheet->sample), false);
	int end = terminal_width() - (int)(strlen(mark) + strlen(clock.text)) - 2;
	bool crowded = (top->depth > 0 || past) && crumbs_width(top, 0, end) + 11 + 2 * past > end;
	int x;

	terminal_fill(0, head_style(top));
	x = terminal_printf(0, 0, head_style(top), crowded ? " " : " counterd  ");
	if (top->depth > 0)
		draw_breadcrumb(top, x, end);
	else
		draw_tabs(top, x, end);
	terminal_printf(0, end + 1, head_style(top), "%s%s ", mark, clock.text);
}

static const char *row_noun(const struct sheet *sheet)
{
	bool one = sheet->n_lines == 1;

	if (sheet->top->depth == 0)
		return one ? "row" : "rows";
	if (strcmp(sheet->level->set->by, "process") == 0)
		return one ? "process" : "processes";
	return one ? "thread" : "threads";
}

static void draw_past_status(const struct sheet *sheet, int x)
{
	const struct replay *replay = &sheet->top->replay;

	if (sheet->sample &&
	    counterd_sample_first_seq(sheet->sample) != counterd_sample_seq(sheet->sample))
		x = terminal_printf(
		        1, x, STYLE_FAINT, "means over %s, ",
		        human_duration(counterd_sample_duration_usec(sheet->sample)).text);
	x = terminal_printf(1, x, STYLE_FAINT, "step %s",
	                    human_duration(replay_step_usec(replay)).text);
	if (replay->overdue)
		terminal_printf(1, x, STYLE_WARNING, ", reading history");
}

static void draw_status(const struct sheet *sheet)
{
	const struct level *level = sheet->level;
	uint64_t omitted = sheet->sample ? counterd_sample_omitted_rows(sheet->sample) : 0;
	bool past = replay_is_active(&sheet->top->replay);
	int x = 1;

	/* With no rows to show, the trouble is told in full in their place. */
	if (*level->trouble.message || !level->set) {
		if (!sheet_is_empty(sheet) || sheet->top->page != PAGE_ROWS)
			terminal_printf(1, x, STYLE_ALERT, "%s", level->trouble.message);
		return;
	}
	if (drill_parent_has_ended(sheet->top))
		x = terminal_printf(1, x, STYLE_ALERT, "ended, ");
	else if (!past && strcmp(level->set->state, "counting") != 0)
		x = terminal_printf(1, x, STYLE_ALERT, "%s, ", level->set->state);
	if (*level->view.filter)
		x = terminal_printf(1, x, STYLE_WARNING, "%zu of %zu match \"%s\", ",
		                    sheet->n_lines, sheet->n_unfiltered, level->view.filter);
	else if (sheet->sample && !sheet->turned)
		x = terminal_printf(1, x, STYLE_FAINT, "%zu %s, ", sheet->n_lines, row_noun(sheet));
	if (omitted > 0)
		x = terminal_printf(1, x, STYLE_WARNING, "%" PRIu64 " omitted, ", omitted);
	if (sheet->sample && counterd_sample_incomplete(sheet->sample))
		x = terminal_printf(1, x, STYLE_WARNING, READING_ROWS_MISSING ", ");
	if (past)
		draw_past_status(sheet, x);
	else
		terminal_printf(1, x, STYLE_FAINT, "every %s, %s engine",
		                human_duration(level_step_usec(level)).text, level->set->engine);
}

struct hint {
	const char *key;
	/* NULL if the key does nothing now. */
	const char *action;
	/* Where they do not all fit, the highest are left out first. */
	int rank;
};

static bool is_drawn(const struct hint *hint, int max_rank)
{
	return hint->action && hint->rank <= max_rank;
}

static int hints_width(const struct hint *hints, size_t count, int max_rank)
{
	int width = 0;

	for (size_t i = 0; i < count; i++)
		if (is_drawn(&hints[i], max_rank))
			width += (int)(strlen(hints[i].key) + strlen(hints[i].action)) + 3;
	return width;
}

static void draw_keys(const struct sheet *sheet, int y)
{
	const struct top *top = sheet->top;
	bool rows = top->page == PAGE_ROWS, selects = rows && sheet->selected;
	const char *below = drill_destination(sheet);
	bool past = replay_is_active(&top->replay);
	const struct hint hints[] = {
		{ "Enter", selects && !(past && below) ? below ?: "info" : NULL, past ? 9 : 2 },
		{ "Esc", !rows || top->depth > 0 ? "back" : NULL, 1 },
		{ "T/t", rows && past ? "step" : NULL, 1 },
		{ "T", rows && !past && travel_is_possible(top) ? "past" : NULL, 7 },
		{ "+/-", rows && past ? "size" : NULL, 4 },
		{ "j", rows && past ? "jump" : NULL, 3 },
		{ "l", past && !top->is_file ? "live" : NULL, 2 },
		{ "i", selects && below ? "info" : NULL, 8 },
		{ "</>", rows ? "sort" : NULL, 4 },
		{ "/", rows ? "filter" : NULL, 5 },
		{ "Tab", rows && top->depth == 0 ? "set" : NULL, 6 },
		{ "Space", rows && !past ? "freeze" : NULL, 9 },
		{ "e", "events", 10 },
		{ "?", "help", 3 },
		{ "q", "quit", 0 },
	};
	int x = 1, max_rank = ARRAY_SIZE(hints);

	while (hints_width(hints, ARRAY_SIZE(hints), max_rank) > terminal_width())
		max_rank--;
	for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
		if (!is_drawn(&hints[i], max_rank))
			continue;
		x = terminal_printf(y, x, STYLE_SORTED, "%s", hints[i].key);
		x = terminal_printf(y, x, STYLE_FAINT, " %s  ", hints[i].action);
	}
}

static void draw_prompt(const struct sheet *sheet, int y)
{
	bool filter = sheet->top->prompt == PROMPT_FILTER;
	int x = terminal_printf(y, 1, STYLE_STRONG, "%s: %s", filter ? "filter" : "jump to",
	                        filter ? sheet->level->view.filter : sheet->top->typed_time);

	x = terminal_printf(y, x, STYLE_BAR, " ");
	terminal_printf(y, x + 2, STYLE_FAINT,
	                filter ? "Enter keeps it, Esc drops it"
	                       : "such as 03:12, yesterday 18:00, -2h; Esc cancels");
}

void bars_draw(const struct sheet *sheet)
{
	draw_head(sheet);
	draw_status(sheet);
	(sheet->top->prompt != PROMPT_NONE ? draw_prompt : draw_keys)(sheet, terminal_height() - 1);
}
