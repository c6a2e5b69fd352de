/* All that surrounds the grid: the sets' tabs, status, alerts, notes, keys and the text pages. */
#include <inttypes.h>
#include <sys/param.h>

#include "top/detail.h"
#include "top/grid.h"
#include "top/terminal.h"

#define WIDTH_MIN 30
#define HEIGHT_MIN 7

static const char help[] =
        "Left Right  < >   sort by the column before or after; scrolls sideways\n"
        "r                 reverse the order\n"
        "/                 show only names that hold some text; Esc shows all again\n"
        "Up Down  k j      scroll, or select a row; also PgUp, PgDn, Home and End\n"
        "d                 hide or show the selected row's parts and distribution\n"
        "c                 show those summed over time, or for the latest sample\n"
        "Tab  Shift-Tab    the next set, or the one before\n"
        "Space  f          freeze the screen, or go on\n"
        "e                 every event's state and reason, and every firing alert\n"
        "?  h              this help\n"
        "q                 quit\n"
        "\n"
        "~12.3k            an estimate: counted for only part of the interval,\n"
        "                  or incomplete: it may lack counts\n"
        "unmatched         the set's target has matched nothing yet\n"
        "!                 an alert is firing for this row\n"
        "(gone)            the row's target has ended; these are its last counts\n"
        "\n"
        "Sparklines show the sorted column, on one scale. A blank was not measured.\n";

static void draw_tabs(const struct top *top, const struct sheet *sheet)
{
	const struct catalog *catalog = &top->catalog;
	struct human clock = human_printf(
	        "%s%s ", top->frozen ? "FROZEN  " : "",
	        sheet->sample ? human_time(counterd_sample_time_usec(sheet->sample), false).text
	                      : "");
	int end = terminal_width() - (int)strlen(clock.text) - 1, x;
	size_t first = top->set ? (size_t)(top->set - catalog->sets) : 0;

	terminal_fill(0, STYLE_BAR);
	x = terminal_printf(0, 0, STYLE_BAR, " counterd  ");
	/* As many of the sets before this one as leave it room. */
	for (int used = x + (int)display_width(top->name) + 2; first > 0; first--) {
		used += (int)display_width(catalog->sets[first - 1].name) + 2;
		if (used > end)
			break;
	}
	for (size_t i = first; i < catalog->n_sets; i++) {
		bool current = strcmp(catalog->sets[i].name, top->name) == 0;
		enum style style = current ? STYLE_TAB : STYLE_BAR;

		x = terminal_put(0, x, end - x, style, CUT_END, current ? "[" : " ");
		x = terminal_put(0, x, end - x, style, CUT_END, catalog->sets[i].name);
		x = terminal_put(0, x, end - x, style, CUT_END, current ? "]" : " ");
	}
	terminal_printf(0, end + 1, STYLE_BAR, "%s", clock.text);
}

static void draw_status(const struct top *top, const struct sheet *sheet)
{
	uint64_t omitted = sheet->sample ? counterd_sample_omitted_rows(sheet->sample) : 0;
	int x = 1;

	if (*top->trouble.message || !top->set) {
		terminal_printf(1, x, STYLE_ALERT, "%s", top->trouble.message);
		return;
	}
	if (strcmp(top->set->state, "counting") != 0)
		x = terminal_printf(1, x, STYLE_ALERT, "%s, ", top->set->state);
	if (*top->filter)
		x = terminal_printf(1, x, STYLE_WARNING, "%zu of %zu match \"%s\", ",
		                    sheet->n_lines, sheet->n_unfiltered, top->filter);
	else if (sheet->sample && !sheet->turned)
		x = terminal_printf(1, x, STYLE_FAINT, "%zu row%s, ", sheet->n_lines,
		                    sheet->n_lines == 1 ? "" : "s");
	if (omitted > 0)
		x = terminal_printf(1, x, STYLE_WARNING, "%" PRIu64 " omitted, ", omitted);
	if (sheet->sample && counterd_sample_incomplete(sheet->sample))
		x = terminal_printf(1, x, STYLE_WARNING, READING_ROWS_MISSING ", ");
	terminal_printf(1, x, STYLE_FAINT, "every %s, %s engine",
	                human_duration(top_step_usec(top)).text, top->set->engine);
}

static void draw_keys(const struct top *top, int y)
{
	static const char *const keys[][2] = {
		{ "</>", "sort" }, { "/", "filter" }, { "Tab", "set" }, { "Space", "freeze" },
		{ "e", "events" }, { "?", "help" },   { "q", "quit" },
	};
	int x = 1;

	if (top->editing) {
		x = terminal_printf(y, x, STYLE_STRONG, "filter: %s", top->filter);
		x = terminal_printf(y, x, STYLE_BAR, " ");
		terminal_printf(y, x + 2, STYLE_FAINT, "Enter keeps it, Esc drops it");
		return;
	}
	if (top->page != PAGE_ROWS) {
		x = terminal_printf(y, x, STYLE_SORTED, "Esc");
		x = terminal_printf(y, x, STYLE_FAINT, " back  ");
	}
	if (top->selecting) {
		x = terminal_printf(y, x, STYLE_SORTED, "j/k");
		x = terminal_printf(y, x, STYLE_FAINT, " row  ");
	}
	for (size_t i = top->page == PAGE_ROWS ? 0 : 4; i < ARRAY_SIZE(keys); i++) {
		x = terminal_printf(y, x, STYLE_SORTED, "%s", keys[i][0]);
		x = terminal_printf(y, x, STYLE_FAINT, " %s  ", keys[i][1]);
	}
}

static void gather_alerts(const struct top *top, struct buffer *lines)
{
	AUTO_CLEAR(buffer) line = { 0 };
	json_t *alerts = top->firing.stream.lost ? NULL : top->firing.alerts;

	for (void *at = json_object_iter(alerts); at; at = json_object_iter_next(alerts, at)) {
		const json_t *alert = json_object_iter_value(at);

		buffer_printf(&line, "ALERT %s in %s since %s: %s", remote_text(alert, "name"),
		              remote_text(alert, "set"),
		              human_time(remote_number(alert, "timeUsec"), false).text,
		              reading_key(remote_text(alert, "key")));
		display_move_line(lines, &line);
	}
}

static void gather_notes(const struct catalog_set *set, struct buffer *lines)
{
	AUTO_CLEAR(buffer) line = { 0 };
	size_t next = 0;

	buffer_add_string(&line, set->reason);
	while (line.size > 0 || reading_next_uncounted(set, &next, &line))
		display_move_line(lines, &line);
}

static void gather_events(const struct top *top, struct buffer *lines)
{
	AUTO_CLEAR(buffer) line = { 0 };
	const struct catalog_set *set = top->set;

	gather_alerts(top, lines);
	if (set && *set->reason) {
		buffer_add_string(&line, set->reason);
		display_move_line(lines, &line);
	}
	buffer_add_string(lines, lines->size > 0 ? "\n" : "");
	for (size_t i = 0; set && i < set->n_events; i++) {
		const struct catalog_event *event = &set->events[i];

		buffer_printf(&line, "%-24s %s%s%s", event->name, event->state,
		              *event->reason ? ": " : "", event->reason);
		display_move_line(lines, &line);
	}
}

/* The bytes of the line that go on one line of the screen, ending at a space if there is one. */
static size_t wrap(const char *text)
{
	size_t length = strcspn(text, "\n"), fit = (size_t)terminal_width() - 1;

	if (length <= fit)
		return length;
	for (size_t i = fit; i > fit / 2; i--)
		if (text[i] == ' ')
			return i;
	while ((text[fit] & 0xc0) == 0x80)
		fit--;
	return fit;
}

/* Draws `room` wrapped lines from number `first`. Returns how many the text has. */
static int draw_text(const char *text, long first, int y, int room, enum style style)
{
	int count = 0;

	for (; *text; count++) {
		size_t length = wrap(text);

		if (count >= first && count - first < room)
			terminal_printf(y + count - (int)first, 1, style, "%.*s", (int)length,
			                text);
		text += length + (text[length] == '\n' || text[length] == ' ');
	}
	return count;
}

static int count_lines(const char *text)
{
	return draw_text(text, 0, 0, 0, STYLE_PLAIN);
}

/* Alerts and notes get a sixth of the screen each. */
static int lines_allowed(const char *text)
{
	return MIN(count_lines(text), terminal_height() / 6);
}

static void draw_notice(const char *text, int y, enum style style)
{
	int room = lines_allowed(text), count = count_lines(text);

	if (count > room && room > 1)
		terminal_printf(y + --room, 1, style, "... e shows the rest");
	draw_text(text, 0, y, room, style);
}

static int draw_sheet(struct top *top, const struct sheet *sheet, int y, int end)
{
	int split = end - detail_height(sheet, end - y);

	top->selecting = split < end && sheet->n_lines > 0;
	if (top->selecting && sheet_select(sheet, top, split - y - GRID_TITLE_LINES) < 0)
		return -ENOMEM;
	grid_draw(top, sheet, y, split);
	return top->selecting ? detail_draw(sheet, &sheet->lines[top->selected_line], split, end)
	                      : 0;
}

static int draw_rows(struct top *top, const struct sheet *sheet, int y, int end)
{
	AUTO_CLEAR(buffer) alerts = { 0 };
	AUTO_CLEAR(buffer) notes = { 0 };

	gather_alerts(top, &alerts);
	if (top->set)
		gather_notes(top->set, &notes);
	if (!buffer_string(&alerts) || !buffer_string(&notes))
		return -ENOMEM;
	draw_notice(alerts.data, y, STYLE_ALERT);
	y += lines_allowed(alerts.data) + (terminal_height() >= 2 * HEIGHT_MIN);
	end -= lines_allowed(notes.data);
	draw_notice(notes.data, end, STYLE_WARNING);

	if (sheet->n_unfiltered > 0)
		return draw_sheet(top, sheet, y, end);
	if (sheet->sample)
		terminal_printf(y + 1, 1, STYLE_PLAIN, "Nothing is counted in this set right now.");
	else if (top->set)
		terminal_printf(y + 1, 1, STYLE_FAINT, "Waiting for the first sample.");
	return 0;
}

static int draw_page(struct top *top, int y, int end)
{
	AUTO_CLEAR(buffer) text = { 0 };

	if (top->page == PAGE_HELP)
		buffer_add_string(&text, help);
	else
		gather_events(top, &text);
	if (!buffer_string(&text))
		return -ENOMEM;
	top->page_lines = end - y;
	top->first_line = MAX(MIN(top->first_line, count_lines(text.data) - top->page_lines), 0);
	draw_text(text.data, top->first_line, y, top->page_lines, STYLE_PLAIN);
	return 0;
}

int top_draw(struct top *top)
{
	AUTO_CLEAR(sheet) sheet = { 0 };
	int last = terminal_height() - 1, r = sheet_build(&sheet, top);

	if (r < 0)
		return r;
	terminal_erase();
	top->selecting = false;
	if (terminal_width() < WIDTH_MIN || terminal_height() < HEIGHT_MIN) {
		terminal_printf(0, 0, STYLE_PLAIN, "too small");
		return terminal_show();
	}
	draw_tabs(top, &sheet);
	draw_status(top, &sheet);
	r = top->page == PAGE_ROWS ? draw_rows(top, &sheet, 2, last) : draw_page(top, 3, last);
	draw_keys(top, last);
	return r ?: terminal_show();
}
