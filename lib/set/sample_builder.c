#include "set/sample_builder.h"

#include "base/array.h"

void sample_builder_clear(struct sample_builder *builder)
{
	free(builder->sample.rows);
	free(builder->places);
	free(builder->indexes);
	free(builder->idle_metrics);
	free(builder->metrics);
	*builder = (struct sample_builder){ 0 };
}

HOT int sample_builder_reserve(struct sample_builder *builder, const struct layout *layout,
                               size_t n_rows)
{
	if (!builder->idle_metrics)
		builder->idle_metrics = calloc(layout->n_metrics + 1, sizeof(double));
	if (!builder->idle_metrics ||
	    ARRAY_RESERVE(builder->sample.rows, builder->rows_capacity, n_rows) < 0 ||
	    ARRAY_RESERVE(builder->places, builder->places_capacity, n_rows) < 0 ||
	    ARRAY_RESERVE(builder->indexes, builder->indexes_capacity, n_rows) < 0)
		return -ENOMEM;
	return ARRAY_RESERVE(builder->metrics, builder->metrics_capacity,
	                     n_rows * layout->n_metrics + 1);
}

static void move_rows(struct sample_builder *builder, size_t to, size_t from, size_t count)
{
	if (to == from || count == 0)
		return;
	memmove(builder->sample.rows + to, builder->sample.rows + from,
	        count * sizeof(*builder->sample.rows));
	memmove(builder->places + to, builder->places + from, count * sizeof(*builder->places));
}

static HOT void drop_gone_rows(struct sample_builder *builder)
{
	struct sample *sample = &builder->sample;
	size_t n_dropped = 0, kept_from = 0;

	for (size_t i = 0; i < builder->changes.count; i++) {
		size_t index = builder->indexes[i];

		if (!sample->rows[index].gone)
			continue;
		move_rows(builder, kept_from - n_dropped, kept_from, index - kept_from);
		kept_from = index + 1;
		n_dropped++;
	}
	move_rows(builder, kept_from - n_dropped, kept_from, sample->n_rows - kept_from);
	sample->n_rows -= n_dropped;
}

/* The first index from `low` on whose place is not below this one. */
static HOT size_t find_place(const struct sample_builder *builder, size_t low, uint64_t place)
{
	size_t high = builder->sample.n_rows;

	if (low < high && builder->places[low] == place)
		return low;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (builder->places[middle] < place)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Finds the index of each of the readout's rows, and makes room for those that are new. */
static HOT void place_rows(struct sample_builder *builder, const struct readout *readout)
{
	size_t end = builder->sample.n_rows, n_new = 0, low = 0;

	for (size_t i = 0; i < readout->n_rows; i++) {
		uint64_t place = readout->rows[i]->place;

		low = builder->indexes[i] = find_place(builder, low, place);
		if (low < end && builder->places[low] == place)
			low++;
		else
			n_new++;
	}
	builder->sample.n_rows += n_new;
	/* From the back, so that no row moves twice. */
	for (size_t i = readout->n_rows; n_new > 0 && i-- > 0;) {
		size_t index = builder->indexes[i];
		bool is_new = index == end || builder->places[index] != readout->rows[i]->place;

		move_rows(builder, index + n_new, index, end - index);
		end = index;
		n_new -= is_new;
		builder->indexes[i] += n_new;
	}
}

static HOT void make_row(struct sample_builder *builder, size_t index, const struct row *row)
{
	struct sample *sample = &builder->sample;
	struct sample_row *made = &sample->rows[index];

	*made = (struct sample_row){
		.key = row->key,
		.name = row->name,
		.id = row->id,
		.serial = row->serial,
		.gone = row->gone,
		.cut_short = row->gone || row->cut_short,
		.values = row->values,
		.metrics = builder->idle_metrics,
	};
	memcpy(made->labels, row->labels, sizeof(row->labels));
	builder->places[index] = row->place;
	/* Only an idle row can be missing from the next readout, when this memory is reused. */
	if (!row->is_idle) {
		made->metrics =
		        builder->metrics + builder->changes.count * sample->layout->n_metrics;
		sample_row_compute_metrics(sample, made);
	}
	builder->indexes[builder->changes.count++] = index;
}

HOT void sample_builder_fill(struct sample_builder *builder, const struct readout *readout)
{
	struct sample *sample = &builder->sample;

	if (readout->is_whole)
		sample->n_rows = 0;
	else
		drop_gone_rows(builder);
	place_rows(builder, readout);
	builder->changes = (struct sample_changes){
		.indexes = builder->indexes,
		.idle = { .values = readout->idle_values, .metrics = builder->idle_metrics },
	};
	sample_row_compute_metrics(sample, &builder->changes.idle);
	for (size_t i = 0; i < readout->n_rows; i++)
		make_row(builder, builder->indexes[i], readout->rows[i]);
	if (readout->remainder)
		make_row(builder, sample->n_rows, readout->remainder);

	sample->changed = readout->is_whole ? NULL : &builder->changes;
	sample->has_remainder = readout->remainder;
	sample->omitted_rows = readout->n_omitted;
	sample->incomplete = readout->incomplete;
	sample->targets = readout->n_targets;
}
