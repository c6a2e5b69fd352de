#include "set/sample.h"

#include <math.h>

#include "base/clock.h"
#include "set/histogram.h"

struct row_histograms {
	/* First, so that it is its row_histograms. */
	struct expr_histograms ops;
	const struct sample *sample;
	const struct sample_row *row;
	const double *inputs;
};

/* What `seconds` stands for. The metrics of a summary are those of its mean tick. */
static HOT double metric_usec(const struct sample *sample, const struct sample_row *row)
{
	double usec = (double)sample->duration_usec;

	return row->summary ? usec / ((double)(sample->seq - sample->first_seq) + 1) : usec;
}

/* A count of one event in that time. A row may have been counted for only a part of a summary. */
static HOT double metric_count(const struct sample *sample, const struct sample_row *row,
                               size_t event, uint64_t count)
{
	uint64_t counted_usec = row->summary ? row->summary->values[event].counted_usec : 0;

	return counted_usec > 0 ? (double)count * metric_usec(sample, row) / (double)counted_usec
	                        : (double)count;
}

/* It goes by the input, which is 0 where an unmatched event is taken to have counted nothing. */
static bool is_measured(const struct row_histograms *of, size_t index)
{
	return index < of->sample->layout->n_events && !isnan(of->inputs[index]);
}

static double row_count(const struct expr_histograms *histograms, size_t index)
{
	const struct row_histograms *of = (const struct row_histograms *)histograms;

	if (!is_measured(of, index))
		return NAN;
	return metric_count(of->sample, of->row, index,
	                    histogram_count(of->row->values[index].breakdown));
}

static double row_percentile(const struct expr_histograms *histograms, size_t index, unsigned share)
{
	const struct row_histograms *of = (const struct row_histograms *)histograms;

	if (!is_measured(of, index))
		return NAN;
	return histogram_percentile(of->row->values[index].breakdown, share) *
	       of->sample->layout->events[index].scale;
}

HOT double sample_row_evaluate(const struct sample *sample, const struct sample_row *row,
                               const double *inputs, const struct expr *expr)
{
	const struct row_histograms histograms = {
		{ row_count, row_percentile }, sample, row, inputs
	};

	return expr_evaluate(expr, inputs, &histograms.ops,
	                     metric_usec(sample, row) / USEC_PER_SEC);
}

static void event_inputs(const struct sample *sample, const struct sample_row *row, double *inputs)
{
	const struct layout *layout = sample->layout;

	for (size_t i = 0; i < layout->n_events; i++) {
		const struct value *value = &row->values[i];

		if (value->reason)
			inputs[i] = value->reason == REASON_UNSUPPORTED ? EXPR_UNSUPPORTED : NAN;
		else
			inputs[i] = metric_count(sample, row, i, value->delta) *
			            layout->events[i].scale;
	}
}

void sample_row_inputs(const struct sample *sample, const struct sample_row *row, double *inputs)
{
	const struct layout *layout = sample->layout;

	event_inputs(sample, row, inputs);
	for (size_t i = 0; i < layout->n_metrics; i++)
		inputs[layout->n_events + i] = row->metrics[i];
}

bool sample_row_unmatched_inputs(const struct sample *sample, const struct sample_row *row,
                                 double *inputs)
{
	const struct layout *layout = sample->layout;
	bool unmatched = false;

	for (size_t i = 0; i < layout->n_events; i++)
		unmatched |= row->values[i].reason == REASON_UNMATCHED;
	if (!unmatched)
		return false;
	event_inputs(sample, row, inputs);
	for (size_t i = 0; i < layout->n_events; i++)
		if (row->values[i].reason == REASON_UNMATCHED)
			inputs[i] = 0;
	for (size_t i = 0; i < layout->n_metrics; i++)
		inputs[layout->n_events + i] =
		        sample_row_evaluate(sample, row, inputs, layout->metrics[i].expr);
	return true;
}

bool sample_row_is_idle(const struct sample_row *row, const struct value *idle, size_t n_events)
{
	for (size_t i = 0; i < n_events; i++) {
		const struct value *value = &row->values[i];

		if (value->reason != idle[i].reason || value->incomplete || value->breakdown ||
		    (!value->reason && (value->delta > 0 || value->coverage != 1)))
			return false;
	}
	return !row->gone && !row->cut_short && row->serial != REMAINDER_SERIAL;
}

void sample_choose_idle_values(const struct sample *sample, struct value *idle)
{
	size_t n_events = sample->layout->n_events;

	for (size_t r = 0; r < sample->n_rows; r++) {
		for (size_t i = 0; i < n_events; i++)
			idle[i] = (struct value){ .coverage = 1,
				                  .reason = sample->rows[r].values[i].reason };
		if (sample_row_is_idle(&sample->rows[r], idle, n_events))
			return;
	}
	for (size_t i = 0; i < n_events; i++)
		idle[i] = (struct value){ .coverage = 1 };
}

bool sample_follows(const struct sample *sample, const struct sample *last)
{
	return sample->first_seq == last->seq + 1 && layout_equal(sample->layout, last->layout) &&
	       wall_clock_equal(sample->clock, last->clock) &&
	       sample->time_usec <= last->time_usec + sample->duration_usec + USEC_PER_SEC;
}

HOT void sample_row_compute_metrics(const struct sample *sample, struct sample_row *row)
{
	const struct layout *layout = sample->layout;
	double inputs[layout->n_events + layout->n_metrics + 1];

	if (layout->n_metrics == 0)
		return;
	event_inputs(sample, row, inputs);
	for (size_t i = 0; i < layout->n_metrics; i++) {
		row->metrics[i] = sample_row_evaluate(sample, row, inputs, layout->metrics[i].expr);
		inputs[layout->n_events + i] = row->metrics[i];
	}
}

void sample_compute_metrics(struct sample *sample)
{
	for (size_t i = 0; sample->layout->n_metrics > 0 && i < sample_n_entries(sample); i++)
		sample_row_compute_metrics(sample, &sample->rows[i]);
}
