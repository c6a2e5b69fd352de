#include "set/alert_record.h"

#define N_TEXTS (5 + LABEL_COUNT)

/* In the order in which they are saved. A new label goes at the end. */
static void list_texts(struct alert_record *record, const char **texts[N_TEXTS])
{
	texts[0] = &record->name;
	texts[1] = &record->rule;
	texts[2] = &record->key;
	texts[3] = &record->unit;
	texts[4] = &record->row_name;
	for (enum label label = 0; label < LABEL_COUNT; label++)
		texts[5 + label] = &record->labels[label];
}

void alert_record_save(const struct alert_record *record, struct buffer *out)
{
	struct alert_record copy = *record;
	const char **texts[N_TEXTS];
	uint64_t present = 0;

	list_texts(&copy, texts);
	for (size_t i = 0; i < N_TEXTS; i++)
		present |= (uint64_t)(*texts[i] != NULL) << i;
	snapshot_put_varint(out, record->number);
	snapshot_put_varint(out, record->firing);
	snapshot_put_varint(out, record->checkpoint);
	snapshot_put_varint(out, record->event);
	SNAPSHOT_PUT(out, record->time_usec, record->clock.boot,
	             (uint64_t)record->clock.offset_usec, record->since_usec,
	             (uint64_t)record->since_offset_usec);
	snapshot_put_double(out, record->value);
	snapshot_put_double(out, record->first_value);
	snapshot_put_varint(out, present);
	for (size_t i = 0; i < N_TEXTS; i++)
		if (*texts[i])
			buffer_add(out, *texts[i], strlen(*texts[i]) + 1);
}

bool alert_record_load(struct snapshot *in, struct alert_record *ret)
{
	struct alert_record record = { 0 };
	const char **texts[N_TEXTS];
	uint64_t event, present;

	if (in->size == 0)
		return false;
	list_texts(&record, texts);
	record.number = snapshot_get_varint(in);
	record.firing = snapshot_get_varint(in);
	record.checkpoint = snapshot_get_varint(in);
	event = snapshot_get_varint(in);
	record.time_usec = snapshot_get(in);
	record.clock.boot = snapshot_get(in);
	record.clock.offset_usec = (int64_t)snapshot_get(in);
	record.since_usec = snapshot_get(in);
	record.since_offset_usec = (int64_t)snapshot_get(in);
	record.value = snapshot_get_double(in);
	record.first_value = snapshot_get_double(in);
	present = snapshot_get_varint(in);
	for (size_t i = 0; present != 0; i++, present >>= 1) {
		const char *text = present & 1 ? snapshot_get_bare_string(in) : NULL;

		if (i < N_TEXTS)
			*texts[i] = text;
	}
	if (event >= ALERT_EVENT_COUNT || !record.name || !record.rule || !record.key)
		in->failed = true;
	if (in->failed)
		return false;
	record.event = (enum alert_event)event;
	*ret = record;
	return true;
}

struct alert_batch *alert_batch_new(const char *set, const char *epoch)
{
	AUTO(alert_batch) batch = calloc(1, sizeof(*batch));

	if (!batch)
		return NULL;
	batch->set = strdup(set);
	snprintf(batch->epoch, sizeof(batch->epoch), "%s", epoch);
	return batch->set ? TAKE_PTR(batch) : NULL;
}

struct alert_batch *alert_batch_copy(const struct alert_batch *batch)
{
	AUTO(alert_batch) copy = alert_batch_new(batch->set, batch->epoch);

	if (!copy)
		return NULL;
	buffer_add(&copy->records, batch->records.data, batch->records.size);
	copy->lost = batch->lost;
	copy->last_number = batch->last_number;
	return copy->records.failed ? NULL : TAKE_PTR(copy);
}

void alert_batch_free(struct alert_batch *batch)
{
	while (batch) {
		buffer_clear(&batch->records);
		free(batch->set);
		free(TAKE(batch, batch->next));
	}
}
