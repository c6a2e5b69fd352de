/*
 * The records of a store or a saved file: their keys and ranges, alerts and notes. Each piece of an
 * input but the first is a struct record and its data, and gets its checksums here. The first says
 * what is made of them. Every answer must be JSON.
 */
#include "fuzz.h"
#include "history/alert_query.h"
#include "history/describe.h"
#include "history/export.h"
#include "history/query.h"
#include "history/store.h"
#include "history/store/database.h"
#include "history/store/wal.h"

/* Of one query, or of the maintenance. */
#define MOST_STEPS 30

static const char *const file_names[] = {
	[TIER_TICKS] = "ticks-000002.db",
	[TIER_MINUTES] = "minutes-000003.db",
	[TIER_HOURS] = "hours-000004.db",
	[KIND_NOTES] = "notes-000001.db",
};

/* With the records that belong in a store's file of that kind or, given NULL, all. */
static void write_file(const char *name, const uint64_t *kind, struct snapshot input)
{
	AUTO(database) database = NULL;

	require(database_create(fuzz_write(name, (struct snapshot){ "" }), &database) == 0);
	while (input.size > 0) {
		struct snapshot piece = fuzz_take(&input);
		struct record record = { 0 };

		snapshot_get_bytes(&piece, &record, sizeof(record));
		record.size = piece.size;
		if (!piece.failed &&
		    (!kind || *kind == (record.kind == KIND_ALERT ? TIER_HOURS : record.kind)))
			database_put(database, &record, piece.data);
	}
	require(database_finish(database, kind != NULL) == 0);
	database_close_writer(TAKE_PTR(database));
}

/* Returns whether the query goes on. */
static bool check_reply(int r, struct buffer *reply)
{
	require(r != -ENOMEM);
	if (r >= 0 && reply->size > 0)
		fuzz_require_json(reply);
	buffer_reset(reply);
	return r > 0;
}

static void ask_history(struct history_store *store, const struct history_request *request)
{
	const struct stored_set *set = history_store_find_set(store, request->set);
	json_auto_t *description = set ? history_describe_stored(set, &request->present) : NULL;
	AUTO(history_query) query = NULL;
	AUTO_CLEAR(buffer) reply = { 0 };
	struct error error;

	if (!set)
		return;
	require(description && history_query_new(request, description, 1 << 20, &query) == 0);
	for (int i = 0; i < MOST_STEPS; i++)
		if (!check_reply(history_query_next(query, store, &reply, &error), &reply))
			break;
}

static void ask_alerts(struct history_store *store, const struct history_request *range)
{
	const struct alert_request request = { range->set, range->since_usec, range->until_usec };
	AUTO(history_export) export = NULL;
	AUTO(alert_query) query = NULL;
	AUTO_CLEAR(buffer) reply = { 0 };
	struct error error;

	require(alert_query_new(&request, NULL, &query) == 0);
	require(history_export_new(range, &request, NULL, &export) == 0);
	for (int i = 0; i < MOST_STEPS; i++)
		if (!check_reply(alert_query_next(query, store, &reply, &error), &reply))
			break;
	for (int i = 0; i < MOST_STEPS; i++)
		if (!check_reply(history_export_read_store(export, store, &reply, &error), &reply))
			break;
}

static void ask(struct history_store *store, size_t choice)
{
	const struct stored_set *set = history_store_set_at(store, 0);
	AUTO_FREE char *name = strdup(set ? set->name : "none");
	struct history_request request = { name, 0, UINT64_MAX };

	if (set && choice % 2)
		request.since_usec = set->runs[0].tiers[TIER_TICKS].until_usec;
	request.summaries = choice / 2 % 2;
	request.step_usec = request.summaries ? USEC_PER_MINUTE : 0;
	ask_history(store, &request);
	ask_alerts(store, &request);
}

static void maintain(struct history_store *store)
{
	struct error error;
	int r = 1;

	for (int i = 0; r > 0 && i < MOST_STEPS; i++)
		r = history_store_maintain(store, (struct wall_clock){ 1 }, USEC_PER_DAY, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot input = { (const char *)data, size };
	AUTO_FREE char *form = fuzz_take_text(&input);
	const char *folder = fuzz_empty_folder();
	AUTO(history_store) store = NULL;
	struct error error;

	if (form[0] == 'w') {
		require(wal_is_damaged(fuzz_write("wal", input)) >= 0);
	} else if (form[0] == 'f') {
		write_file("saved", NULL, input);
		history_store_open_file(fuzz_path("saved"), NULL, NULL, &store, &error);
	} else {
		for (uint64_t kind = 0; kind < ARRAY_SIZE(file_names); kind++)
			if (file_names[kind])
				write_file(file_names[kind], &kind, input);
		if (history_store_open(folder, HISTORY_STORE_MIN_BYTES, NULL, NULL, &store,
		                       &error) == 0)
			maintain(store);
	}
	if (store)
		ask(store, strlen(form));
	return 0;
}
