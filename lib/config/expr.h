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
 * the nearest. The names need not outlive the call.
 */
int expr_parse(const char *text, const char *const *names, size_t n_names, struct expr **ret,
               struct error *error);

/* Likewise; a failure also leaves the offset of the mistake in *error_offset. */
int expr_parse_located(const char *text, const char *const *names, size_t n_names,
                       struct expr **ret, struct error *error, size_t *error_offset);
void expr_free(struct expr *expr);
DEFINE_AUTO(expr, expr_free)

/* The input for an event that a row's CPUs do not have. Only or_zero() tells it from NAN. */
#define EXPR_UNSUPPORTED (-NAN)

/*
 * inputs[i] is the value of names[i], NAN if missing. NAN unless the result is finite. No
 * allocation.
 */
double expr_evaluate(const struct expr *expr, const double *inputs, double seconds);

/* Whether names[index] occurs in it. */
bool expr_uses(const struct expr *expr, size_t index);

/* Text that is equal for two expressions just when they compute the same from the same names. */
const char *expr_identity(const struct expr *expr);

/* Reads a finite number, in any locale as in C. Returns its end, or NULL if there is none. */
const char *expr_scan_number(const char *text, double *ret);
