/* The expression parser. A mistake must lie within the text, and a value is finite or absent. */
#include <math.h>
#include <string.h>

#include "config/expr_parser.h"
#include "fuzz.h"

static double count(UNUSED const struct expr_histograms *histograms, size_t index)
{
	if (index > 1)
		abort();
	return (double)index;
}

static double percentile(const struct expr_histograms *histograms, size_t index, unsigned share)
{
	if (share > EXPR_WHOLE_SHARE)
		abort();
	return share / count(histograms, index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "a", "page-faults", "cycles:u", "msr/tsc/", "4k" };
	static const double inputs[] = { 1, 0, 1e308, NAN, -3 };
	static const enum expr_name_kind kinds[ARRAY_SIZE(names)] = {
		EXPR_HISTOGRAM, EXPR_HISTOGRAM, [4] = EXPR_METRIC
	};
	static const struct expr_histograms histograms = { count, percentile };
	AUTO_FREE char *text = strndup(size > 0 ? (const char *)data : "", size);
	struct error error = { "" };
	AUTO(expr) expr = NULL;
	size_t offset = 0;

	if (!text)
		abort();
	if (expr_parse_located(text, names, kinds, ARRAY_SIZE(names), &expr, &error, &offset) < 0) {
		if (!error.message[0] || offset > strlen(text))
			abort();
		return 0;
	}
	if (isinf(expr_evaluate(expr, inputs, &histograms, 0.5)) ||
	    (expr_uses(expr, 3) && !isnan(expr_evaluate(expr, inputs, &histograms, 1))))
		abort();
	return 0;
}
