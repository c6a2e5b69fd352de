#include "history/commit.h"

#include "history/alert_json.h"

struct batch *batch_new(const char *set, const char *epoch, uint64_t keep_usec)
{
	AUTO(batch) batch = malloc(sizeof(*batch));

	if (!batch)
		return NULL;
	*batch = (struct batch){ .references = 1, .set = strdup(set), .keep_usec = keep_usec };
	snprintf(batch->epoch, sizeof(batch->epoch), "%s", epoch);
	return batch->set ? TAKE_PTR(batch) : NULL;
}

void batch_unref(struct batch *batch)
{
	if (!batch || --batch->references > 0)
		return;
	history_excerpt_clear(&batch->ticks);
	alert_batch_free(batch->alerts);
	free(batch->set);
	free(batch);
}

uint64_t batch_n_ticks(const struct batch *batch)
{
	return batch->ticks.first_seq ? batch->ticks.last_seq - batch->ticks.first_seq + 1 : 0;
}

void batch_save(const struct batch *batch, struct buffer *out)
{
	snapshot_put_string(out, batch->set);
	snapshot_put_string(out, batch->epoch);
	SNAPSHOT_PUT(out, batch->keep_usec, batch->alerts != NULL);
	if (batch->alerts) {
		SNAPSHOT_PUT(out, batch->alerts->lost, batch->alerts->last_number,
		             batch->alerts->since_usec);
		snapshot_put_buffer(out, &batch->alerts->records);
	}
	history_excerpt_save(&batch->ticks, out);
}

static int load_alerts(struct batch *batch, struct snapshot *in)
{
	struct alert_batch *alerts = batch->alerts = alert_batch_new(batch->set, batch->epoch);

	if (!alerts)
		return -ENOMEM;
	alerts->lost = snapshot_get(in);
	alerts->last_number = snapshot_get(in);
	alerts->since_usec = snapshot_get(in);
	snapshot_get_buffer(in, &alerts->records);
	return alerts->records.failed ? -ENOMEM : 0;
}

int batch_load(struct snapshot *in, struct batch **ret)
{
	const char *set = snapshot_get_string(in), *epoch = snapshot_get_string(in);
	AUTO(batch) batch = NULL;
	int r;

	if (!set || !epoch)
		return -EBADMSG;
	batch = batch_new(set, epoch, snapshot_get(in));
	if (!batch)
		return -ENOMEM;
	r = (snapshot_get(in) ? load_alerts(batch, in) : 0)
	            ?: history_excerpt_load(&batch->ticks, in);
	if (r == 0)
		*ret = TAKE_PTR(batch);
	return r;
}

struct adding {
	struct history_store *store;
	struct error *error;
	uint64_t n_added;
};

static int add_tick(void *userdata, const struct sample *tick)
{
	struct adding *adding = userdata;
	int r = history_store_add(adding->store, tick, adding->error);

	adding->n_added += r >= 0;
	/* Trying such a tick again would hold up all the others for ever. */
	return r == -EMSGSIZE ? 0 : r;
}

static int add_alerts(const struct alert_batch *batch, struct history_store *store,
                      struct error *error)
{
	struct snapshot in = { batch->records.data, batch->records.size };
	AUTO_CLEAR(buffer) json = { 0 };
	struct alert_record record;
	uint64_t lost = batch->lost;

	while (alert_record_load(&in, &record)) {
		struct stored_alert alert;
		int r;

		record.lost = lost;
		if (alert_json_encode(batch->set, batch->epoch, &record, &json, &alert) < 0)
			return error_no_memory(error);
		r = history_store_add_alert(store, &alert, error);
		if (r < 0 && r != -EMSGSIZE)
			return r;
		lost = r < 0 ? lost + 1 : 0;
	}
	return 0;
}

static int add_batch(struct commit_entry *entry, struct history_store *store, struct error *error)
{
	const struct batch *batch = entry->batch;
	struct adding adding = { store, error };
	int r = batch->alerts ? add_alerts(batch->alerts, store, error) : 0;

	if (r >= 0)
		r = history_excerpt_read(&batch->ticks, add_tick, &adding);
	entry->n_lost = batch_n_ticks(batch) - adding.n_added;
	return r;
}

static int run(struct disk_job *job, struct history_store *store, struct error *error)
{
	struct commit *commit = (struct commit *)job;

	/* So nothing expires by an outdated `keep`, however far this commit gets. */
	for (size_t i = 0; i < commit->n_entries; i++) {
		const struct batch *batch = commit->entries[i].batch;
		int r = history_store_set_keep(store, batch->set, batch->keep_usec);

		if (r < 0)
			return r;
	}
	for (size_t i = 0; i < commit->n_batches; i++) {
		int r = add_batch(&commit->entries[i], store, error);

		if (r < 0)
			return r;
	}
	return history_store_commit(store, error);
}

static void commit_free(struct disk_job *job)
{
	struct commit *commit = (struct commit *)job;

	for (size_t i = 0; i < commit->n_entries; i++)
		batch_unref(commit->entries[i].batch);
	free(commit);
}

struct commit *commit_new(struct batch *list, size_t count)
{
	struct commit *commit;
	size_t length = 0;

	for (const struct batch *batch = list; batch; batch = batch->next)
		length++;
	commit = calloc(1, sizeof(*commit) + length * sizeof(*commit->entries));
	if (!commit)
		return NULL;
	commit->job = (struct disk_job){ .run = run, .free = commit_free };
	commit->n_batches = count;
	for (; list; list = list->next) {
		list->references++;
		commit->entries[commit->n_entries++].batch = list;
	}
	return commit;
}
