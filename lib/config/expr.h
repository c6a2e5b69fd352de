/* The arithmetic of metrics and alerts. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct expr;

/* How deep parentheses and signs may nest, and how many names, numbers and operators there are. */
#define EXPR_DEPTH_LIMIT 32
#define EXPR_STEP_LIMIT 4096

/*
 * Each name in text must be one of `names`, or `seconds`; an unknown one is an error that suggests
 * the nearest. The names need not outlive the call. Any of them may be used as a histogram.
 */
int expr_parse(const char *text, const char *const *names, size_t n_names, struct expr **ret,
               struct error *error);

enum expr_name_kind {
	EXPR_EVENT,
	EXPR_HISTOGRAM,
	EXPR_METRIC,
};

/*
 * Likewise, but `kinds`, unless it is NULL, says what each name is. A failure also leaves the
 * offset of the mistake in *error_offset.
 */
int expr_parse_located(const char *text, const char *const *names, const enum expr_name_kind *kinds,
                       size_t n_names, struct expr **ret, struct error *error,
                       size_t *error_offset);
void expr_free(struct expr *expr);
DEFINE_AUTO(expr, expr_free)

/* The input for an event that a row's CPUs do not have. Only or_zero() tells it from NAN. */
#define EXPR_UNSUPPORTED (-NAN)

/* A percentile's share of the occurrences is in millionths: min() has 0, and max() this. */
#define EXPR_WHOLE_SHARE 1000000U

/* Answers for the histogram names[index], with NAN where there is no answer. */
struct expr_histograms {
	double (*count)(const struct expr_histograms *histograms, size_t index);
	double (*percentile)(const struct expr_histograms *histograms, size_t index,
	                     unsigned share);
};

/*
 * inputs[i] is the value of names[i], NAN if missing. If histograms is NULL, all are missing. NAN
 * unless the result is finite. No allocation.
 */
double expr_evaluate(const struct expr *expr, const double *inputs,
                     const struct expr_histograms *histograms, double seconds);

/* Whether names[index] occurs in it, as a value or as a histogram. */
bool expr_uses(const struct expr *expr, size_t index);

/* Text that is equal for two expressions just when they compute the same from the same names. */
const char *expr_identity(const struct expr *expr);

/* Reads a finite number, in any locale as in C. Returns its end, or NULL if there is none. */
const char *expr_scan_number(const char *text, double *ret);
