#include "diff/variation.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[VERDICT_COUNT] = {
		[VERDICT_CHANGED] = "changed",   [VERDICT_NEW] = "new",
		[VERDICT_ENDED] = "ended",       [VERDICT_BURST] = "burst",
		[VERDICT_ORDINARY] = "ordinary", [VERDICT_UNKNOWN] = "unknown",
	};

	return names[verdict];
}

static int compare(const void *a, const void *b)
{
	double one = *(const double *)a, other = *(const double *)b;

	return (one > other) - (one < other);
}

static double from_top(struct steps steps, size_t index)
{
	return steps.values[steps.n - 1 - index];
}

static bool towers_over(struct steps one, struct steps other, struct resolution resolution)
{
	return from_top(one, 0) > 2 * (fabs(from_top(other, 0)) + resolution.absolute);
}

struct variation variation_judge(struct steps before, struct steps after,
                                 struct resolution resolution)
{
	struct variation result = { VERDICT_UNKNOWN, NAN, NAN };
	size_t n = MIN(before.n, after.n);
	double low, high, margin;

	if (n < VARIATION_STEPS_MIN)
		return result;
	qsort(before.values, before.n, sizeof(double), compare);
	qsort(after.values, after.n, sizeof(double), compare);

	low = before.values[before.n / 10];
	high = from_top(before, before.n / 10);
	/* Few steps show little of their range, and lie outside it together by chance. */
	margin = MAX((high - low) * 6 / (double)n, resolution.absolute);
	result.low = low - MAX(margin, fabs(low) * resolution.relative);
	result.high = high + MAX(margin, fabs(high) * resolution.relative);
	if (before.values[0] >= 0)
		result.low = MAX(result.low, 0);

	if (after.values[after.n / 3] > result.high || from_top(after, after.n / 3) < result.low)
		result.verdict = VERDICT_CHANGED;
	else if (towers_over(after, before, resolution) || towers_over(before, after, resolution))
		result.verdict = VERDICT_BURST;
	else
		result.verdict = VERDICT_ORDINARY;
	return result;
}
