/* Divides the screen among the bars, alerts, grid, pane and notes, or a page of text. */
#include <sys/param.h>

#include "top/bars.h"
#include "top/detail.h"
#include "top/grid.h"
#include "top/pages.h"
#include "top/terminal.h"

#define WIDTH_MIN 30
#define HEIGHT_MIN 7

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
	int split = end - detail_height(sheet, end - y), r = grid_draw(top, sheet, y, split);

	if (r < 0 || split == end || !sheet->selected)
		return r;
	return detail_draw(sheet, sheet->selected, split, end);
}

static int draw_absence(const struct sheet *sheet, int y, int end)
{
	AUTO_CLEAR(buffer) text = { 0 };

	pages_add_absence(&text, sheet);
	if (!buffer_string(&text))
		return -ENOMEM;
	draw_text(text.data, 0, y, end - y,
	          *sheet->level->trouble.message ? STYLE_ALERT
	          : sheet->sample                ? STYLE_PLAIN
	                                         : STYLE_FAINT);
	return 0;
}

static int draw_rows(struct top *top, const struct sheet *sheet, int y, int end)
{
	AUTO_CLEAR(buffer) news = { 0 };
	AUTO_CLEAR(buffer) alerts = { 0 };
	AUTO_CLEAR(buffer) notes = { 0 };
	int news_room = (end - y) / 3;

	pages_add_news(&news, top);
	pages_add_alerts(&alerts, top);
	/* Until the past has a sample, the set is described as it is today. */
	if (sheet->level->set && (sheet->sample || !replay_is_active(&top->replay)))
		pages_add_notes(&notes, sheet->level->set);
	if (!buffer_string(&news) || !buffer_string(&alerts) || !buffer_string(&notes))
		return -ENOMEM;
	y += MIN(draw_text(news.data, 0, y, news_room, STYLE_WARNING), news_room);
	draw_notice(alerts.data, y, STYLE_ALERT);
	y += lines_allowed(alerts.data) + (terminal_height() >= 2 * HEIGHT_MIN);
	end -= lines_allowed(notes.data);
	draw_notice(notes.data, end, STYLE_WARNING);
	return sheet_is_empty(sheet) ? draw_absence(sheet, y, end) : draw_sheet(top, sheet, y, end);
}

static int draw_page(struct top *top, const struct sheet *sheet, int y, int end)
{
	AUTO_CLEAR(buffer) text = { 0 };

	pages_add_page(&text, sheet);
	if (!buffer_string(&text))
		return -ENOMEM;
	top->page_lines = end - y;
	top->page_line = MAX(MIN(top->page_line, count_lines(text.data) - top->page_lines), 0);
	draw_text(text.data, top->page_line, y, top->page_lines, STYLE_PLAIN);
	return 0;
}

int top_draw(struct top *top)
{
	AUTO_CLEAR(sheet) sheet = { 0 };
	int last = terminal_height() - 1, r = sheet_build(&sheet, top);

	if (r < 0)
		return r;
	terminal_erase();
	if (terminal_width() < WIDTH_MIN || terminal_height() < HEIGHT_MIN) {
		terminal_printf(0, 0, STYLE_PLAIN, "too small");
		return terminal_show();
	}
	bars_draw(&sheet);
	r = top->page == PAGE_ROWS ? draw_rows(top, &sheet, 2, last)
	                           : draw_page(top, &sheet, 3, last);
	return r ?: terminal_show();
}
