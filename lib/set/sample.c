#include "set/sample.h"

#include <math.h>

#include "base/clock.h"

static void event_inputs(const struct layout *layout, const struct sample_row *row, double *inputs)
{
	for (size_t i = 0; i < layout->n_events; i++) {
		const struct value *value = &row->values[i];

		if (value->reason)
			inputs[i] = value->reason == REASON_UNSUPPORTED ? EXPR_UNSUPPORTED : NAN;
		else
			inputs[i] = (double)value->delta * layout->events[i].scale;
	}
}

void sample_row_inputs(const struct sample *sample, const struct sample_row *row, double *inputs)
{
	const struct layout *layout = sample->layout;

	event_inputs(layout, row, inputs);
	for (size_t i = 0; i < layout->n_metrics; i++)
		inputs[layout->n_events + i] = row->metrics[i];
}

bool sample_row_unmatched_inputs(const struct sample *sample, const struct sample_row *row,
                                 double *inputs)
{
	const struct layout *layout = sample->layout;
	double seconds = (double)sample->duration_usec / USEC_PER_SEC;
	bool unmatched = false;

	for (size_t i = 0; i < layout->n_events; i++)
		unmatched |= row->values[i].reason == REASON_UNMATCHED;
	if (!unmatched)
		return false;
	event_inputs(layout, row, inputs);
	for (size_t i = 0; i < layout->n_events; i++)
		if (row->values[i].reason == REASON_UNMATCHED)
			inputs[i] = 0;
	for (size_t i = 0; i < layout->n_metrics; i++)
		inputs[layout->n_events + i] =
		        expr_evaluate(layout->metrics[i].expr, inputs, seconds);
	return true;
}

HOT void sample_compute_metrics(struct sample *sample)
{
	const struct layout *layout = sample->layout;
	double seconds = (double)sample->duration_usec / USEC_PER_SEC;

	if (layout->n_metrics == 0)
		return;
	for (size_t r = 0; r < sample->n_rows; r++) {
		struct sample_row *row = &sample->rows[r];
		double inputs[layout->n_events + layout->n_metrics];

		event_inputs(layout, row, inputs);
		for (size_t i = 0; i < layout->n_metrics; i++) {
			row->metrics[i] = expr_evaluate(layout->metrics[i].expr, inputs, seconds);
			inputs[layout->n_events + i] = row->metrics[i];
		}
	}
}
