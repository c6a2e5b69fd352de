/* Reads a time as it was typed. Which instant it means, in the calendar, is left to when.c. */
#pragma once

#include "base/error.h"
#include "zone.h"

#define TYPED_TIME_MAX 128

/* [WEEKDAY] [DAY] [TIME OF DAY] [ZONE] [YEAR], or a time that needs no calendar. */
struct typed_time {
	char text[TYPED_TIME_MAX];
	/* A time that needs no calendar, or 0: "@1798513920" is `absolute`, and "-2h" is not. */
	uint64_t known_usec;
	bool absolute;
	enum {
		DAY_NONE,
		/* "yesterday" */
		DAY_FROM_TODAY,
		/* "Dec 29", as the journal prints it. */
		DAY_OF_YEAR,
		DAY_DATE,
	} kind;
	int from_today;
	int year, month, day;
	/* From Sunday, or -1. */
	int weekday;
	bool has_time;
	int hour, minute, second;
	uint64_t fraction_usec;
	struct zone zone;
};

int typed_time_parse(const char *text, uint64_t now_usec, struct typed_time *typed,
                     struct error *error);

/* From Sunday. */
const char *weekday_name(int weekday);
