/* All that top needs of curses. Places outside the screen are ignored. */
#pragma once

#include "base/error.h"
#include "output/display.h"

enum style {
	STYLE_PLAIN,
	STYLE_STRONG,
	STYLE_FAINT,
	STYLE_BAR,
	STYLE_PAST_BAR,
	STYLE_TAB,
	STYLE_SORTED,
	STYLE_SPARK,
	STYLE_WARNING,
	STYLE_ALERT,
	STYLE_COUNT,
};

int terminal_open(struct error *error);
void terminal_close(void);

int terminal_width(void);
int terminal_height(void);

/* A byte or an enum key; 0 for anything else that calls for a redraw; -1 if there is no more. */
int terminal_key(void);

/* Drawing goes between these two. Showing returns -ENOMEM if any text was lost. */
void terminal_erase(void);
int terminal_show(void);

/* Any text, cut to `width`. Returns the column after it. */
int terminal_put(int y, int x, int width, enum style style, enum cut cut, const char *text);

/* Likewise, up to the right edge. */
int terminal_printf(int y, int x, enum style style, const char *format, ...) PRINTF(4, 5);

void terminal_fill(int y, enum style style);

/* Turns what has been drawn there into a bar. */
void terminal_highlight(int y, int x, int width);
