/* Rows that a readout leaves out have nothing new, and the sample still has each as it is. */
#include <math.h>

#include "audit.h"
#include "set/sample_builder.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names
__typeof__(readout_fill) __real_readout_fill, __wrap_readout_fill;
__typeof__(sample_builder_fill) __real_sample_builder_fill, __wrap_sample_builder_fill;

/* Of the readout that the next sample is made from. */
static const struct rows *rows_read;

static void check_resting(const struct row *row, size_t n_columns)
{
	AUDIT(!row->gone && !row->cut_short && !row->absence);
	for (size_t i = 0; i < n_columns; i++) {
		const struct tally *tally = &row->tallies[i];

		AUDIT(!(tally->raw | tally->extra | tally->late | tally->wanted));
		AUDIT(!tally->served && !tally->incomplete && !tally->has_deltas);
		AUDIT(tally->total == row->values[i].total && row->values[i].delta == 0);
		AUDIT(tally->estimated == row->values[i].estimated);
	}
}

int __wrap_readout_fill(struct readout *readout, const struct interval *interval, struct plan *plan,
                        struct rows *rows, const struct backend *backend, bool commit)
{
	for (const struct row *row = rows->list; row && !rows->all_active; row = row->next)
		if (!row->is_active && row->visibility != ROW_PENDING)
			check_resting(row, rows->n_columns);
	rows_read = rows;
	return __real_readout_fill(readout, interval, plan, rows, backend, commit);
}

static void check_made(const struct sample *sample, const struct sample_row *made,
                       const struct row *row)
{
	double metrics[sample->layout->n_metrics + 1];
	struct sample_row again = *made;

	AUDIT(made->key == row->key && made->name == row->name && made->values == row->values);
	AUDIT(made->id == row->id && made->serial == row->serial && made->gone == row->gone);
	AUDIT(memcmp(made->labels, row->labels, sizeof(row->labels)) == 0);
	again.metrics = metrics;
	sample_row_compute_metrics(sample, &again);
	for (size_t i = 0; i < sample->layout->n_metrics; i++)
		AUDIT(metrics[i] == made->metrics[i] ||
		      (isnan(metrics[i]) && isnan(made->metrics[i])));
}

void __wrap_sample_builder_fill(struct sample_builder *builder, const struct readout *readout)
{
	const struct sample *sample = &builder->sample;
	size_t count = 0;

	__real_sample_builder_fill(builder, readout);
	for (const struct row *row = rows_read->list; row; row = row->next) {
		if (row->visibility != ROW_SHOWN && row->visibility != ROW_REPORTED)
			continue;
		AUDIT(count < sample->n_rows);
		check_made(sample, &sample->rows[count++], row);
	}
	AUDIT(count == sample->n_rows);
	if (rows_read->remainder)
		check_made(sample, &sample->rows[count], rows_read->remainder);
	audit_log_work("rows", readout->n_rows);
}
// NOLINTEND(bugprone-reserved-identifier)
