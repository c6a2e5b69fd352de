#include <limits.h>
#include <sys/param.h>

#include "top/drill.h"
#include "top/travel.h"

#define ESCAPE 0x1b
#define DELETE 0x7f
#define CONTROL(letter) ((letter)&0x1f)

static void edit_text(char *text, size_t size, int key)
{
	size_t length = strlen(text);

	if (key == ESCAPE || key == CONTROL('u')) {
		length = 0;
	} else if (key == DELETE || key == '\b') {
		/* A whole character of UTF-8. */
		while (length > 0 && (text[--length] & 0xc0) == 0x80)
			continue;
	} else if (key >= ' ' && key <= UCHAR_MAX && length + 1 < size) {
		text[length++] = (char)key;
	}
	text[length] = '\0';
}

static void edit_filter(struct top *top, int key)
{
	struct arrangement *view = &top_level(top)->view;

	/* The first match is selected. Once the filter is kept, that outlasts it. */
	view->selection_moved = key == '\n' && *view->filter;
	if (key != '\n' && key != ESCAPE) {
		view->selected_line = 0;
		free(TAKE_PTR(view->selected_owner));
	} else {
		top->prompt = PROMPT_NONE;
	}
	edit_text(view->filter, sizeof(view->filter), key);
}

static void edit_time(struct top *top, int key)
{
	edit_text(top->typed_time, sizeof(top->typed_time), key);
	if (key == '\n' && *top->typed_time)
		travel_jump(top);
	else if (key == '\n' || key == ESCAPE)
		top->prompt = PROMPT_NONE;
}

static void turn_page(struct top *top, enum page page)
{
	top->page = top->page == page ? PAGE_ROWS : page;
	top->page_line = 0;
}

static bool move_by_key(long *line, int page_lines, int key)
{
	switch (key) {
	case TOP_KEY_UP:
	case 'k':
	case 'K':
		--*line;
		return true;
	case TOP_KEY_DOWN:
	case 'J':
		++*line;
		return true;
	case TOP_KEY_PAGE_UP:
		*line -= page_lines;
		return true;
	case TOP_KEY_PAGE_DOWN:
		*line += page_lines;
		return true;
	case TOP_KEY_HOME:
		*line = 0;
		return true;
	case TOP_KEY_END:
		*line = INT_MAX;
		return true;
	default:
		return false;
	}
}

static bool scroll_by_key(struct top *top, int key)
{
	struct arrangement *view = &top_level(top)->view;

	if (top->page != PAGE_ROWS)
		return move_by_key(&top->page_line, top->page_lines, key);
	if (!move_by_key(&view->selected_line, top->page_lines, key))
		return false;
	/* After Home it stays with whichever row is first, as it does at the start. */
	free(TAKE_PTR(view->selected_owner));
	view->selection_moved = key != TOP_KEY_HOME;
	return true;
}

static void move_sort(struct arrangement *view, int direction)
{
	view->sort = MAX(MIN(view->sort + direction, view->n_columns - 1), SORT_BY_NAME);
	free(TAKE_PTR(view->sort_name));
}

/* Goes down a level if asked to and there is one, and else to the page of the selected row. */
static int open_row(struct top *top, bool down)
{
	AUTO_CLEAR(sheet) sheet = { 0 };
	int r = sheet_build(&sheet, top);

	if (r < 0 || !sheet.selected)
		return r;
	r = sheet_hold_selection(&sheet, &top_level(top)->view);
	if (r < 0 || !down || !drill_destination(&sheet))
		turn_page(top, PAGE_INFO);
	else if (!replay_is_active(&top->replay))
		r = drill_down(top, &sheet, sheet.selected);
	else
		error_format(
		        &top->notice,
		        "A row's %s are counted only while you watch, so they have no past. %s",
		        drill_destination(&sheet),
		        top->is_file ? "i shows the row." : "l returns to live.");
	return r;
}

/* One step at a time: the page, then the filter, then the level or the past. */
static void go_back(struct top *top)
{
	char *filter = top_level(top)->view.filter;

	if (top->page != PAGE_ROWS)
		turn_page(top, PAGE_ROWS);
	else if (*filter)
		*filter = '\0';
	else if (replay_is_active(&top->replay))
		travel_to_live(top);
	else
		drill_up(top);
}

static bool travel_by_key(struct top *top, int key)
{
	switch (key) {
	case 't':
	case 'T':
		travel_step(top, key == 't' ? 1 : -1);
		break;
	case '+':
	case '=':
	case '-':
		travel_resize(top, key == '-' ? -1 : 1);
		break;
	case 'j':
		travel_ask(top);
		break;
	case 'l':
		travel_to_live(top);
		break;
	default:
		return false;
	}
	if (top->page == PAGE_HELP || *top->notice.message || top->prompt == PROMPT_TIME)
		top->page = PAGE_ROWS;
	return true;
}

int top_press(struct top *top, int key)
{
	struct arrangement *view = &top_level(top)->view;

	if (key != 0)
		top->notice.message[0] = '\0';
	if (top->prompt != PROMPT_NONE) {
		(top->prompt == PROMPT_FILTER ? edit_filter : edit_time)(top, key);
		return 0;
	}
	if (scroll_by_key(top, key) || travel_by_key(top, key))
		return 0;
	switch (key) {
	case TOP_KEY_LEFT:
	case '<':
		move_sort(view, -1);
		break;
	case TOP_KEY_RIGHT:
	case '>':
		move_sort(view, 1);
		break;
	case 'r':
		view->reversed = !view->reversed;
		break;
	case 'c':
		top->cumulative = !top->cumulative;
		break;
	case 'd':
		top->hides_detail = !top->hides_detail;
		break;
	case '/':
		top->page = PAGE_ROWS;
		top->prompt = PROMPT_FILTER;
		break;
	case '\t':
		return top_switch(top, 1);
	case TOP_KEY_BACK_TAB:
		return top_switch(top, -1);
	case ' ':
	case 'f':
		top->frozen = !top->frozen && !replay_is_active(&top->replay);
		level_pause(top->levels);
		break;
	case '?':
	case 'h':
		turn_page(top, PAGE_HELP);
		break;
	case 'e':
		turn_page(top, PAGE_EVENTS);
		break;
	case '\n':
	case 'i':
		if (top->page == PAGE_ROWS)
			return open_row(top, key == '\n');
		turn_page(top, PAGE_ROWS);
		break;
	case ESCAPE:
	case DELETE:
	case '\b':
		go_back(top);
		break;
	case 'q':
		top->quit = true;
		break;
	default:
		break;
	}
	return 0;
}
