/* What the writer and the reader of records share. */
#include "set/history_record.h"

struct record_row *record_row_new(const struct layout *layout, uint64_t serial)
{
	struct record_row *row = calloc(1, sizeof(*row) + layout->n_events * sizeof(struct value) +
	                                           layout->n_metrics * sizeof(double));

	if (!row)
		return NULL;
	row->n_lists = list_state_count(layout);
	if (row->n_lists > 0 && !(row->lists = calloc(row->n_lists, sizeof(*row->lists)))) {
		free(row);
		return NULL;
	}
	row->row.serial = serial;
	row->row.values = row->values;
	row->row.metrics = (double *)(row->values + layout->n_events);
	record_row_reset(row, layout);
	return row;
}

void record_row_free(struct record_row *row)
{
	if (!row)
		return;
	free((char *)row->row.key);
	free((char *)row->row.name);
	for (enum label label = 0; label < LABEL_COUNT; label++)
		free((char *)row->row.labels[label]);
	for (size_t i = 0; i < row->n_lists; i++)
		buffer_clear(&row->lists[i].told);
	free(row->lists);
	free(row);
}

int record_row_rename(struct record_row *row, uint64_t id, const char *key, const char *name)
{
	free((char *)row->row.key);
	free((char *)row->row.name);
	row->row.id = id;
	row->row.key = strdup(key);
	row->row.name = name ? strdup(name) : NULL;
	return !row->row.key || (name && !row->row.name) ? -ENOMEM : 0;
}

int record_row_relabel(struct record_row *row, const char *const labels[LABEL_COUNT])
{
	for (enum label label = 0; label < LABEL_COUNT; label++) {
		free((char *)row->row.labels[label]);
		row->row.labels[label] = labels[label] ? strdup(labels[label]) : NULL;
		if (labels[label] && !row->row.labels[label])
			return -ENOMEM;
	}
	return 0;
}

void record_row_reset(struct record_row *row, const struct layout *layout)
{
	for (size_t i = 0; i < layout->n_events; i++)
		row->values[i] = (struct value){ .coverage = 1, .has_total = true };
	for (size_t i = 0; i < row->n_lists; i++)
		buffer_reset(&row->lists[i].told);
}

void record_rows_keep(struct record_rows *rows, size_t count)
{
	memcpy(rows->new + rows->n_new, rows->old + rows->cursor, count * sizeof(*rows->old));
	rows->n_new += count;
	rows->cursor += count;
}

void record_rows_drop(struct record_rows *rows, size_t count)
{
	for (; count > 0; count--)
		record_row_free(rows->old[rows->cursor++]);
}

void record_rows_turn(struct record_rows *rows)
{
	record_rows_drop(rows, rows->n_old - rows->cursor);
	*rows = (struct record_rows){
		.old = rows->new,
		.n_old = rows->n_new,
		.old_capacity = rows->new_capacity,
		.new = rows->old,
		.new_capacity = rows->old_capacity,
	};
}

void record_rows_clear(struct record_rows *rows)
{
	record_rows_turn(rows);
	record_rows_drop(rows, rows->n_old);
	free(rows->old);
	free(rows->new);
	*rows = (struct record_rows){ 0 };
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

uint32_t record_checksum(uint64_t seq, const char *data, size_t size)
{
	uint64_t hash = mix(mix(HISTORY_FORMAT, seq), size), word;

	for (; size >= sizeof(word); data += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, data, sizeof(word));
		hash = mix(hash, word);
	}
	word = 0;
	memcpy(&word, data, size);
	return (uint32_t)mix(mix(hash, word), 0);
}
