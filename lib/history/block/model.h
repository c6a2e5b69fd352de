/*
 * How a column that varies is predicted, and how its numbers are told against the prediction. All
 * of this is a part of the format, and is in integers so that every machine agrees.
 *
 * A number is split as a float is. Its *class* is its exponent and the first `precision` bits
 * behind its highest one; the lower bits are noise, and are stored as they are. A *symbol* is a
 * byte that says how far the class is from the predicted one. The writer picks each column's
 * precision so that this is a few classes as a rule, and so one entropy code suits all the columns.
 *
 * Counts vary by factors, so the prediction works on logarithms. It is a moving average of the
 * numbers that were not 0, plus a share of how far an earlier column of the line, its *leader*, was
 * from its own average: a second with twice the CPU time has about twice the context switches.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

#define LOG_FRACTION_BITS 32
#define LOG_MAX (((int64_t)64 << LOG_FRACTION_BITS) - 1)

#define MODEL_PRECISION_MAX LOG_FRACTION_BITS
#define MODEL_SMOOTHING_MAX 7
#define MODEL_WEIGHT_MAX 7

struct model {
	uint8_t precision;
	/* The average moves by 1 / 2^smoothing of the way to each number. */
	uint8_t smoothing;
	/* How many varying columns back the leader is, and its share in quarters. Or both are 0. */
	uint8_t leader, weight;
};

enum {
	SYMBOL_ZERO,
	/* The bits have the number's exponent, in six, and then all behind its highest one. */
	SYMBOL_ESCAPE,
	/* This plus block_difference() of its class and the predicted one. */
	SYMBOL_PREDICTED,
};
#define EXPONENT_BITS 6

/* Start from { 0 }. */
struct predictor {
	int64_t average;
	/* The last number's logarithm minus the average before it; 0 for a 0, and for the first. */
	int64_t deviation;
	bool started;
};

/* Of a number above 0. */
static inline unsigned exponent_of(uint64_t number)
{
	return 63 - (unsigned)__builtin_clzll(number);
}

/* Exact at the powers of two, and a straight line between them. */
static inline int64_t log_of(uint64_t number)
{
	unsigned exponent = exponent_of(number);

	return (int64_t)exponent << LOG_FRACTION_BITS |
	       (uint32_t)(number << (63 - exponent) >> (63 - LOG_FRACTION_BITS));
}

static inline unsigned n_low_bits(uint64_t number, unsigned precision)
{
	return MAX(exponent_of(number), precision) - precision;
}

/* A number that has no low bits is its own class. */
static inline uint64_t class_of(uint64_t number, unsigned precision)
{
	unsigned n_low = n_low_bits(number, precision);

	return ((uint64_t)n_low << precision) + (number >> n_low);
}

static inline uint64_t predict_class(const struct predictor *predictor, struct model model,
                                     int64_t leader_deviation)
{
	int64_t sum = predictor->average + leader_deviation * model.weight / 4;
	uint64_t log = (uint64_t)MIN(MAX(sum, 0), LOG_MAX), one = UINT64_C(1) << LOG_FRACTION_BITS;
	unsigned exponent = (unsigned)(log >> LOG_FRACTION_BITS);
	uint64_t mantissa = one | (uint32_t)log;

	if (exponent <= MIN(model.precision, MODEL_PRECISION_MAX))
		return (mantissa + (one >> exponent >> 1)) >> (LOG_FRACTION_BITS - exponent);
	return ((uint64_t)(exponent - model.precision) << model.precision) +
	       (mantissa >> (LOG_FRACTION_BITS - model.precision));
}

static inline void predictor_update(struct predictor *predictor, struct model model,
                                    uint64_t number)
{
	if (number == 0) {
		predictor->deviation = 0;
	} else if (predictor->started) {
		predictor->deviation = log_of(number) - predictor->average;
		/* It rounds down: gcc and clang both shift the sign in. */
		predictor->average += predictor->deviation >> model.smoothing;
	} else {
		*predictor = (struct predictor){ .average = log_of(number), .started = true };
	}
}
