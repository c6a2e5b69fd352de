/* The outcome of a comparison: a line for each row and quantity, the largest change first. */
#pragma once

#include "diff/comparison.h"
#include "diff/variation.h"

struct difference {
	const struct subject *subject;
	const struct quantity *quantity;
	/* Over the whole window. NAN if there is none. */
	double values[SIDE_COUNT];
	bool estimated[SIDE_COUNT];
	struct variation variation;
	/* As a share of the quantity's highest value in any row: twice next to nothing is small. */
	double size;
	size_t index;
};

/* They point into the comparison. The caller frees the array. 0 or -ENOMEM. */
int differences_of(const struct comparison *comparison, struct difference **ret, size_t *ret_n);

/* Whether it is more than variation. These come first. */
static inline bool difference_is_change(const struct difference *difference)
{
	return difference->variation.verdict < VERDICT_BURST;
}

/* It has nothing but zeros. */
bool difference_is_idle(const struct difference *difference);

/* (after - before) / before, or NAN. */
double difference_ratio(const struct difference *difference);
