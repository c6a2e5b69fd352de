#include "diff/difference.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* Even the steadiest rate drifts by so much. */
#define LEAST_CHANGE 0.02
/* A quantile is the bound of a bucket, and the next bound is up to a quarter higher. */
#define LEAST_QUANTILE_CHANGE 0.26

/* Fills in `steps`, and returns the value of the whole window. */
static double read_side(const struct comparison *comparison, const struct quantity *quantity,
                        enum side side, const struct cell_side *cell, struct steps *steps)
{
	const struct window *window = &comparison->windows[side];
	double sum = 0, all_seconds = 0;

	for (size_t i = 0; i < window->n_steps; i++) {
		const struct tally *tally = &cell->steps[i];
		double seconds = tally->measured_seconds;

		/* A row that is not there does nothing. One that is not counted may do anything. */
		if (quantity->kind == QUANTITY_RATE)
			seconds = (double)quantity->step_usec[side][i] / USEC_PER_SEC *
			          (tally->lived_seconds > 0 ? seconds / tally->lived_seconds : 1);
		sum += tally->sum;
		all_seconds += seconds;
		if (seconds > 0 && 2 * window->step_usec[i] >= comparison->step_usec)
			steps->values[steps->n++] = tally->sum / seconds;
	}
	if (quantity->kind != QUANTITY_RATE) {
		sum = cell->whole.sum;
		all_seconds = cell->whole.measured_seconds;
	}
	return all_seconds > 0 ? sum / all_seconds : NAN;
}

/* Whether the samples lack rows, and this one is not in all of them. */
static bool may_be_left_out(const struct comparison *comparison, const struct subject *subject,
                            enum side side, const struct cell_side *cell)
{
	const struct window *window = &comparison->windows[side];

	for (size_t i = 0; window->lacks_rows && i < window->n_steps; i++)
		if (subject->is_task ||
		    cell->steps[i].lived_seconds <
		            (float)((double)window->step_usec[i] / USEC_PER_SEC))
			return true;
	return false;
}

static struct resolution resolution_of(const struct comparison *comparison,
                                       const struct quantity *quantity)
{
	double step = (double)comparison->step_usec / USEC_PER_SEC;

	if (quantity->kind == QUANTITY_QUANTILE)
		return (struct resolution){ 0, LEAST_QUANTILE_CHANGE };
	return (struct resolution){
		quantity->kind == QUANTITY_RATE ? quantity->unit.scale / step : 0,
		LEAST_CHANGE,
	};
}

static void judge(const struct comparison *comparison, const struct cell_side *cells,
                  struct difference *difference)
{
	const struct quantity *quantity = difference->quantity;
	double values[SIDE_COUNT][COMPARISON_STEPS_MAX];
	struct steps steps[SIDE_COUNT] = { { values[SIDE_BEFORE] }, { values[SIDE_AFTER] } };

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		difference->values[side] =
		        read_side(comparison, quantity, side, &cells[side], &steps[side]);
		/* The mean of several ratios or quantiles is not the one of them all. */
		difference->estimated[side] =
		        cells[side].estimated || cells[side].n_wholes > 1 ||
		        may_be_left_out(comparison, difference->subject, side, &cells[side]);
	}
	difference->variation = variation_judge(steps[SIDE_BEFORE], steps[SIDE_AFTER],
	                                        resolution_of(comparison, quantity));
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		if (difference->subject->seen[side])
			continue;
		difference->values[side] = NAN;
		difference->variation = (struct variation){
			comparison->windows[side].lacks_rows ? VERDICT_UNKNOWN
			: side == SIDE_BEFORE                ? VERDICT_NEW
			                                     : VERDICT_ENDED,
			NAN,
			NAN,
		};
	}
}

static double or_zero(double value)
{
	return isnan(value) ? 0 : value;
}

static void set_sizes(struct difference *differences, size_t n)
{
	double highest = 0;

	for (size_t i = 0; i < n; i++)
		for (enum side side = 0; side < SIDE_COUNT; side++)
			highest = MAX(highest, fabs(or_zero(differences[i].values[side])));
	for (size_t i = 0; highest > 0 && i < n; i++) {
		struct difference *difference = &differences[i];
		double before = difference->values[SIDE_BEFORE];
		double after = difference->values[SIDE_AFTER];

		/* Only a rate is known to be 0 where its row is missing. */
		if (difference->quantity->kind == QUANTITY_RATE && difference_is_change(difference))
			difference->size = fabs(or_zero(after) - or_zero(before)) / highest;
		else
			difference->size = fabs(or_zero(after - before)) / highest;
	}
}

static int compare(const void *a, const void *b)
{
	const struct difference *one = a, *other = b;

	return difference_is_change(other) - difference_is_change(one)
	               ?: (one->size < other->size) - (one->size > other->size)
	               ?: (one->index > other->index) - (one->index < other->index);
}

int differences_of(const struct comparison *comparison, struct difference **ret, size_t *ret_n)
{
	struct difference *all = calloc(comparison->n_cells + 1, sizeof(*all));
	size_t n = 0;

	if (!all)
		return -ENOMEM;
	for (size_t i = 0; i < comparison->n_quantities; i++) {
		size_t first = n;

		for (const struct subject *it = comparison->subjects; it; it = it->hh.next) {
			if (i >= it->n_cells || !it->cells[i])
				continue;
			all[n] = (struct difference){ it, &comparison->quantities[i], .index = n };
			judge(comparison, it->cells[i], &all[n++]);
		}
		set_sizes(all + first, n - first);
	}
	qsort(all, n, sizeof(*all), compare);
	*ret = all;
	*ret_n = n;
	return 0;
}

bool difference_is_idle(const struct difference *difference)
{
	return or_zero(difference->values[SIDE_BEFORE]) == 0 &&
	       or_zero(difference->values[SIDE_AFTER]) == 0;
}

double difference_ratio(const struct difference *difference)
{
	double before = difference->values[SIDE_BEFORE];

	return before == 0 ? NAN : (difference->values[SIDE_AFTER] - before) / fabs(before);
}
