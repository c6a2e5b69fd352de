#include "api/tick_backlog.h"

void tick_backlog_clear(struct tick_backlog *backlog)
{
	for (size_t i = 0; i < BACKLOG_TICKS; i++) {
		merge_free(backlog->ticks[i].merge);
		buffer_clear(&backlog->ticks[i].memory);
	}
	*backlog = (struct tick_backlog){ 0 };
}

/* Without them a feed only has more to do. */
static void keep_changes(struct kept_tick *kept, const struct sample *tick)
{
	const struct sample_changes *changed = tick->changed;
	size_t indexes_size = changed->count * sizeof(*changed->indexes);
	size_t values_size = tick->layout->n_events * sizeof(*changed->idle.values);
	struct buffer *memory = &kept->memory;

	buffer_reset(memory);
	buffer_add(memory, changed->idle.values, values_size);
	buffer_add(memory, changed->idle.metrics, tick->layout->n_metrics * sizeof(double));
	buffer_add(memory, changed->indexes, indexes_size);
	if (memory->failed)
		return;
	kept->changes = (struct sample_changes){
		.indexes = (void *)(memory->data + memory->size - indexes_size),
		.count = changed->count,
		.idle = { .values = (void *)memory->data,
		          .metrics = (void *)(memory->data + values_size) },
	};
	kept->sample.changed = &kept->changes;
}

void tick_backlog_add(struct tick_backlog *backlog, uint64_t position, const struct sample *tick)
{
	struct kept_tick *kept;

	if (position != backlog->end)
		backlog->first = position;
	backlog->end = position + 1;
	kept = &backlog->ticks[(position - backlog->first) % BACKLOG_TICKS];
	kept->is_kept =
	        (kept->merge || merge_new(&kept->merge) == 0) && merge_add(kept->merge, tick) == 0;
	if (!kept->is_kept)
		return;
	kept->sample = *merge_take(kept->merge);
	kept->sample.extra_intervals = tick->extra_intervals;
	if (tick->changed && kept->sample.n_rows == tick->n_rows)
		keep_changes(kept, tick);
}

const struct sample *tick_backlog_get(const struct tick_backlog *backlog, uint64_t position)
{
	const struct kept_tick *kept = &backlog->ticks[(position - backlog->first) % BACKLOG_TICKS];

	if (position < backlog->first || position >= backlog->end ||
	    backlog->end - position > BACKLOG_TICKS || !kept->is_kept)
		return NULL;
	return &kept->sample;
}
