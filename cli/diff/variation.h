/*
 * Tells a change from ordinary variation, given a value in each of some equal steps before and
 * after. It goes by ranks, since rates are rarely normal: they idle, spike and have several modes.
 */
#pragma once

#include <stddef.h>

/* With fewer on either side, nothing is said. */
#define VARIATION_STEPS_MIN 5

/* In the order in which they are listed. */
enum verdict {
	/* Two thirds of the steps after lie on one side of the usual range. */
	VERDICT_CHANGED,
	/* The row was only there after, or only before. */
	VERDICT_NEW,
	VERDICT_ENDED,
	/* Not changed, but one side has a step twice as high as any of the other. */
	VERDICT_BURST,
	VERDICT_ORDINARY,
	VERDICT_UNKNOWN,
	VERDICT_COUNT,
};

const char *verdict_name(enum verdict verdict);

struct steps {
	double *values;
	size_t n;
};

/* What is too little to be a difference, however steady the values are. */
struct resolution {
	/* Such as one event in a step. */
	double absolute;
	/* A share of the value. */
	double relative;
};

struct variation {
	enum verdict verdict;
	/* The usual range: that of the steps before, with a margin. NAN if they are too few. */
	double low, high;
};

/* It sorts both. */
struct variation variation_judge(struct steps before, struct steps after,
                                 struct resolution resolution);
