/* The arithmetic of metrics and alerts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct expr;

/*
 * Each name in text must be one of `names`, or `seconds`; an unknown one is an error that suggests
 * the nearest. The names need not outlive the call.
 */
int expr_parse(const char *text, const char *const *names, size_t n_names, struct expr **ret,
               struct error *error);
void expr_free(struct expr *expr);
DEFINE_AUTO(expr, expr_free)

/* inputs[i] is the value of names[i], NAN if missing. NAN unless the result is finite. No
 * allocation. */
double expr_evaluate(const struct expr *expr, const double *inputs, double seconds);

/* Whether names[index] occurs in it. */
bool expr_uses(const struct expr *expr, size_t index);
