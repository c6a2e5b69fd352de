#include "top/terminal.h"

#include <curses.h>
#include <stdarg.h>
#include <sys/param.h>

#include "top/top.h"

static SCREEN *screen;
static attr_t attributes[STYLE_COUNT];
static bool lost_text;

static void choose_styles(void)
{
	static const struct {
		attr_t plain;
		attr_t coloured;
		short colour;
	} styles[STYLE_COUNT] = {
		[STYLE_PLAIN] = { A_NORMAL, A_NORMAL, -1 },
		[STYLE_STRONG] = { A_BOLD, A_BOLD, -1 },
		[STYLE_FAINT] = { A_DIM, A_DIM, -1 },
		[STYLE_BAR] = { A_REVERSE, A_REVERSE, -1 },
		[STYLE_PAST_BAR] = { A_REVERSE, A_REVERSE, COLOR_YELLOW },
		[STYLE_TAB] = { A_BOLD, A_REVERSE | A_BOLD, COLOR_CYAN },
		[STYLE_SORTED] = { A_BOLD, A_BOLD, COLOR_CYAN },
		[STYLE_SPARK] = { A_NORMAL, A_NORMAL, COLOR_CYAN },
		[STYLE_WARNING] = { A_NORMAL, A_NORMAL, COLOR_YELLOW },
		[STYLE_ALERT] = { A_BOLD, A_BOLD, COLOR_RED },
	};
	bool colour = !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK &&
	              use_default_colors() == OK;

	for (int i = 0; i < STYLE_COUNT; i++) {
		attributes[i] = styles[i].plain;
		if (colour && styles[i].colour >= 0 && init_pair(i, styles[i].colour, -1) == OK)
			attributes[i] = styles[i].coloured | COLOR_PAIR(i);
	}
}

int terminal_open(struct error *error)
{
	screen = newterm(NULL, stdout, stdin);
	if (!screen || !tigetstr("cup")) {
		terminal_close();
		return error_set(error, -ENOTTY,
		                 "cannot draw on a terminal of type \"%.64s\"; set TERM, or use "
		                 "counterctl watch",
		                 getenv("TERM") ?: "");
	}
	cbreak();
	noecho();
	nodelay(stdscr, TRUE);
	keypad(stdscr, TRUE);
	set_escdelay(50);
	curs_set(0);
	choose_styles();
	return 0;
}

void terminal_close(void)
{
	if (!screen)
		return;
	endwin();
	delscreen(TAKE_PTR(screen));
}

int terminal_width(void)
{
	return COLS;
}

int terminal_height(void)
{
	return LINES;
}

int terminal_key(void)
{
	static const int keys[][2] = {
		{ KEY_UP, TOP_KEY_UP },
		{ KEY_DOWN, TOP_KEY_DOWN },
		{ KEY_LEFT, TOP_KEY_LEFT },
		{ KEY_RIGHT, TOP_KEY_RIGHT },
		{ KEY_PPAGE, TOP_KEY_PAGE_UP },
		{ KEY_NPAGE, TOP_KEY_PAGE_DOWN },
		{ KEY_HOME, TOP_KEY_HOME },
		{ KEY_END, TOP_KEY_END },
		{ KEY_BTAB, TOP_KEY_BACK_TAB },
		{ KEY_BACKSPACE, '\b' },
		{ KEY_ENTER, '\n' },
		{ ERR, -1 },
	};
	int key = getch();

	if (key == '\f')
		clearok(curscr, TRUE);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (key == keys[i][0])
			return keys[i][1];
	return key < KEY_MIN ? key : 0;
}

void terminal_erase(void)
{
	erase();
}

int terminal_show(void)
{
	refresh();
	return lost_text ? -ENOMEM : 0;
}

int terminal_put(int y, int x, int width, enum style style, enum cut cut, const char *text)
{
	AUTO_CLEAR(buffer) shown = { 0 };
	size_t used;

	width = MIN(width, COLS - x);
	if (width <= 0 || move(y, x) == ERR)
		return x;
	used = display_add_cut(&shown, text, (size_t)width, cut);
	lost_text |= !buffer_string(&shown);
	attrset(attributes[style]);
	addstr(buffer_string(&shown) ?: "");
	return x + (int)used;
}

int terminal_printf(int y, int x, enum style style, const char *format, ...)
{
	va_list arguments;
	char text[2048];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return terminal_put(y, x, COLS, style, CUT_END, text);
}

void terminal_fill(int y, enum style style)
{
	attrset(attributes[style]);
	for (int x = 0; x < COLS; x++)
		mvaddch(y, x, ' ');
}

void terminal_highlight(int y, int x, int width)
{
	mvchgat(y, x, width, A_REVERSE, 0, NULL);
}
