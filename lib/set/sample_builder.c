#include "set/sample_builder.h"

#include "base/array.h"

void sample_builder_clear(struct sample_builder *builder)
{
	free(builder->sample.rows);
	free(builder->metrics);
	*builder = (struct sample_builder){ 0 };
}

HOT int sample_builder_reserve(struct sample_builder *builder, const struct layout *layout,
                               size_t n_rows)
{
	if (ARRAY_RESERVE(builder->sample.rows, builder->rows_capacity, n_rows) < 0)
		return -ENOMEM;
	return ARRAY_RESERVE(builder->metrics, builder->metrics_capacity,
	                     n_rows * layout->n_metrics + 1);
}

HOT void sample_builder_fill(struct sample_builder *builder, const struct readout *readout)
{
	struct sample *sample = &builder->sample;

	sample->omitted_rows = readout->n_omitted;
	sample->incomplete = readout->incomplete;
	sample->targets = readout->n_targets;
	sample->n_rows = readout->n_rows;
	sample->has_remainder = readout->remainder;
	for (size_t i = 0; i < sample_n_entries(sample); i++) {
		const struct row *row = i < readout->n_rows ? readout->rows[i] : readout->remainder;

		sample->rows[i] = (struct sample_row){
			.key = row->key,
			.name = row->name,
			.id = row->id,
			.serial = row->serial,
			.gone = row->gone,
			.cut_short = row->gone || row->cut_short,
			.values = readout->values + i * sample->layout->n_events,
			.metrics = builder->metrics + i * sample->layout->n_metrics,
		};
		memcpy(sample->rows[i].labels, row->labels, sizeof(row->labels));
	}
	sample_compute_metrics(sample);
}
