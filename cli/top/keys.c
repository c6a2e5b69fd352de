#include <limits.h>
#include <sys/param.h>

#include "top/top.h"

#define ESCAPE 0x1b
#define DELETE 0x7f
#define CONTROL(letter) ((letter)&0x1f)

static void edit_filter(struct top *top, int key)
{
	size_t length = strlen(top->filter);

	top->first_line = 0;
	top->editing = key != '\n' && key != ESCAPE;
	if (key == ESCAPE || key == CONTROL('u')) {
		length = 0;
	} else if (key == DELETE || key == '\b') {
		/* A whole character of UTF-8. */
		while (length > 0 && (top->filter[--length] & 0xc0) == 0x80)
			continue;
	} else if (key >= ' ' && key <= UCHAR_MAX && length + 1 < sizeof(top->filter)) {
		top->filter[length++] = (char)key;
	}
	top->filter[length] = '\0';
}

static void turn_page(struct top *top, enum page page)
{
	top->page = top->page == page ? PAGE_ROWS : page;
	top->first_line = 0;
}

static bool move_by_key(long *line, int page_lines, int key)
{
	switch (key) {
	case TOP_KEY_UP:
	case 'k':
		--*line;
		return true;
	case TOP_KEY_DOWN:
	case 'j':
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
	if (!top->selecting)
		return move_by_key(&top->first_line, top->page_lines, key);
	if (!move_by_key(&top->selected_line, top->page_lines, key))
		return false;
	/* After Home it stays with whichever row is first, as it does at the start. */
	free(TAKE_PTR(top->selected_owner));
	top->selection_moved = key != TOP_KEY_HOME;
	return true;
}

int top_press(struct top *top, int key)
{
	if (top->editing) {
		edit_filter(top, key);
		return 0;
	}
	if (scroll_by_key(top, key))
		return 0;
	switch (key) {
	case TOP_KEY_LEFT:
	case '<':
		top->sort = MAX(top->sort - 1, SORT_BY_NAME);
		break;
	case TOP_KEY_RIGHT:
	case '>':
		top->sort = MIN(top->sort + 1, top->n_columns - 1);
		break;
	case 'r':
		top->reversed = !top->reversed;
		break;
	case 'c':
		top->cumulative = !top->cumulative;
		break;
	case 'd':
		top->hides_detail = !top->hides_detail;
		break;
	case '/':
		top->page = PAGE_ROWS;
		top->editing = true;
		break;
	case '\t':
		return top_switch(top, 1);
	case TOP_KEY_BACK_TAB:
		return top_switch(top, -1);
	case ' ':
	case 'f':
		/* The stream goes on from its cursor later, so nothing queues up meanwhile. */
		top->frozen = !top->frozen;
		follow_clear(&top->follow);
		break;
	case '?':
	case 'h':
		turn_page(top, PAGE_HELP);
		break;
	case 'e':
		turn_page(top, PAGE_EVENTS);
		break;
	case ESCAPE:
		if (top->page == PAGE_ROWS)
			top->filter[0] = '\0';
		turn_page(top, PAGE_ROWS);
		break;
	case 'q':
		top->quit = true;
		break;
	default:
		break;
	}
	return 0;
}
