/* Mistakes in a config, each with the place where it was written. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Where something was written. file is NULL if it was not, and lives as long as the set. */
struct origin {
	const char *file;
	unsigned line;
};

/* line is 0 for the file as a whole. */
struct problem {
	char *file;
	unsigned line;
	char *message;
};

/* Start from { 0 }. */
struct problem_list {
	struct problem *problems;
	size_t count;
	size_t capacity;
};

/* A list that is full ends with one problem that says so. */
#define PROBLEM_LIMIT 100

int problem_list_add(struct problem_list *list, struct origin origin, const char *format, ...)
        PRINTF(3, 4);
void problem_list_clear(struct problem_list *list);

/* Puts neighbours that are from the same file in order of line. */
void problem_list_sort(struct problem_list *list);

/* Appends "FILE:LINE: MESSAGE", safe for a terminal. */
void problem_format(const struct problem *problem, struct buffer *out);

/* Collects problems while the reading goes on, so that one run shows them all. */
struct report {
	struct problem_list *problems;
	size_t n_mistakes;
	bool no_memory;
};

void report_mistake(struct report *report, struct origin origin, const char *format, ...)
        PRINTF(3, 4);

/* Takes the outcome of a call that fills a struct error. Returns whether it succeeded. */
bool report_check(struct report *report, struct origin origin, int result,
                  const struct error *error);

/* 0, -EINVAL or -ENOMEM. */
static inline int report_result(const struct report *report)
{
	if (report->no_memory)
		return -ENOMEM;
	return report->n_mistakes > 0 ? -EINVAL : 0;
}

/* Whether reading on would show nothing more. */
static inline bool report_is_full(const struct report *report)
{
	return report->no_memory || report->n_mistakes > PROBLEM_LIMIT;
}
