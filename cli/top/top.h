/*
 * counterctl top. model.c keeps this state current from the daemon, and keys.c changes it. sheet.c
 * arranges it in lines and columns, and screen.c, grid.c and detail.c draw that through terminal.c.
 */
#pragma once

#include "remote/firing.h"
#include "remote/follow.h"
#include "view/timeline.h"

enum page {
	PAGE_ROWS,
	PAGE_HELP,
	PAGE_EVENTS,
};

/* The column that holds the rows' names. */
#define SORT_BY_NAME (-1)

struct top {
	const char *socket;
	uint64_t interval_usec;

	struct catalog catalog;
	uint64_t described_at;
	char *name;
	/* NULL while the daemon has no set of that name. */
	const struct catalog_set *set;
	struct follow follow;
	struct firing firing;
	struct counterd_reply *latest;
	struct timeline timeline;
	/* Why there are no new samples, or empty. */
	struct error trouble;
	/* When to try a set again that has ended in an error; otherwise 0. */
	uint64_t retry_at;
	/* How much history to load has been settled. */
	bool backlog_sized;

	enum page page;
	int sort;
	bool reversed;
	bool frozen;
	bool editing;
	bool quit;
	char filter[128];
	/* The pane of parts and distribution is hidden; it shows sums, and not the latest sample.
	 */
	bool hides_detail;
	bool cumulative;
	/* The screen has that pane, so the keys move the selection, and do not just scroll. */
	bool selecting;
	/* The selected line's place, and whose it is. With no owner, it stays at that place. */
	long selected_line;
	char *selected_owner;
	/* The user has moved it, so whoever is there now is to be its owner. */
	bool selection_moved;
	/* The screen keeps these within what there is to show. */
	long first_line;
	int first_column;
	int n_columns;
	int page_lines;
};

void top_clear(struct top *top);

/* Loads the sets and opens one; if name is NULL, the most useful. */
int top_start(struct top *top, const char *name, struct error *error);

/* Goes to the next set, or with -1 the one before. */
int top_switch(struct top *top, int direction);

/* Takes in what has come. Returns a mask of these, or a failure that ends the program. */
enum {
	TOP_CHANGED = 1,
	TOP_MORE = 2
};
int top_update(struct top *top, struct error *error);

/* What one sample covers. */
uint64_t top_step_usec(const struct top *top);

/* A byte of input, or one of these. */
enum key {
	TOP_KEY_UP = 256,
	TOP_KEY_DOWN,
	TOP_KEY_LEFT,
	TOP_KEY_RIGHT,
	TOP_KEY_PAGE_UP,
	TOP_KEY_PAGE_DOWN,
	TOP_KEY_HOME,
	TOP_KEY_END,
	TOP_KEY_BACK_TAB,
};

/* 0 or -ENOMEM. */
int top_press(struct top *top, int key);
int top_draw(struct top *top);

/* Takes over the terminal until the user quits. */
int top_run(struct top *top, struct error *error);
