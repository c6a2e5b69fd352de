/*
 * counterctl top. model.c keeps this state current from the daemon, and keys.c, drill.c and
 * travel.c change it. sheet.c arranges a level in lines and columns, and screen.c and its parts
 * draw that through terminal.c.
 */
#pragma once

#include "top/replay.h"

enum page {
	PAGE_ROWS,
	PAGE_HELP,
	PAGE_EVENTS,
	/* All that is known of the selected row. */
	PAGE_INFO,
};

enum prompt {
	PROMPT_NONE,
	PROMPT_FILTER,
	PROMPT_TIME,
};

/* A set, the processes of one of its rows, and the threads of one of those. */
#define LEVELS_MAX 3

/* Start from the first three, the catalog, and the question if there is one. */
struct top {
	const char *socket;
	uint64_t interval_usec;
	/* The socket is a saved file, which has only a past. */
	bool is_file;
	/* What the command line asks for, which is the first tab; it may have no calls. */
	struct opening question;
	const char *question_title;
	/* Some sample has been shown. */
	bool answered;

	/* The configured sets are the other tabs. In the past it stays as it is. */
	struct catalog catalog;
	struct stream listing;
	bool awaits_listing;
	uint64_t listed_at;
	struct firing firing;

	/* All up to `depth` stay current, so that Esc comes back to an unbroken screen. */
	struct level levels[LEVELS_MAX];
	size_t depth;
	/* In the past there is only the first level. */
	struct replay replay;

	enum page page;
	/* How far a page of text is scrolled. */
	long page_line;
	/* How many lines PgDn moves by. */
	int page_lines;
	bool frozen;
	enum prompt prompt;
	char typed_time[128];
	/* Why the last key did nothing, or empty. */
	struct error notice;
	bool quit;
	/* The pane of parts and distribution is hidden. */
	bool hides_detail;
	/* It shows sums, and not the latest sample. */
	bool cumulative;
};

void top_clear(struct top *top);

/* The level on the screen. */
static inline struct level *top_level(struct top *top)
{
	return &top->levels[top->depth];
}

/* Those of the time on the screen. */
static inline const struct firing *top_firing(const struct top *top)
{
	return replay_is_active(&top->replay) ? &top->replay.firing : &top->firing;
}

/*
 * Shows the question; else the set of that name in the catalog; else the most useful one. `at` is
 * a time as typed, or NULL for the live screen or a file's end. -EINVAL is wrong usage.
 */
int top_start(struct top *top, const char *name, const char *at, struct error *error);

/* Hands the first level, which has a configured set, to the replay, unless that has it. */
void top_enter_past(struct top *top);
void top_leave_past(struct top *top);

size_t top_n_tabs(const struct top *top);
const char *top_tab_title(const struct top *top, size_t index);

/* The first level's tab; top_n_tabs() if its set has been removed. */
size_t top_tab(const struct top *top);

/* Goes to the next tab, or with -1 the one before. */
int top_switch(struct top *top, int direction);

/* Takes in what has come. Returns LEVEL_CHANGED and LEVEL_MORE, or a failure that ends top. */
int top_update(struct top *top, struct error *error);

/* Fills in what to wait for, and returns how many. */
#define TOP_POLLFDS (LEVELS_MAX + 2)
size_t top_pollfds(const struct top *top, struct pollfd *fds, int *timeout_msec);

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
