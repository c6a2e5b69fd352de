/* What one process leaves for the next. The first byte of an input picks the decoder. */
#include "config/config.h"
#include "fuzz.h"
#include "history/commit.h"
#include "prometheus/scraper_table.h"
#include "series/page.h"
#include "series/series_state.h"
#include "set/alerts.h"
#include "state/decode.h"
#include "state/journal_replay.h"
#include "state/watch_state.h"

/* The seeds were saved with these rules. Under others, their states would be dropped unread. */
#define CONFIG                                                                                     \
	"[set s]\nevents = page-faults\ncgroup = *\nby = cgroup\ninterval = 50ms\n"                \
	"alert.quiet = seconds > 0\nalert.slow = page-faults / seconds > 0 over 1s for 1h\n"

DEFINE_AUTO(alerts, alerts_free)

static void read_alert_records(const struct alert_batch *batch)
{
	struct snapshot in = { batch->records.data, batch->records.size };
	struct alert_record record;

	while (alert_record_load(&in, &record))
		require(record.name && record.rule && record.key);
}

static void load_alerts(struct set_state *state)
{
	static struct config *config;
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(alert_batch) batch = alert_batch_new("s", "epoch");
	AUTO(event_catalog) catalog = NULL;
	AUTO_CLEAR(buffer) saved = { 0 };
	AUTO(alerts) alerts = NULL;

	if (!config)
		require(event_catalog_new("/nonexistent", &catalog) == 0 &&
		        config_parse("", CONFIG, strlen(CONFIG), catalog, &config, &problems) == 0);
	if (alerts_new(config->sets[0], &state->alerts, &alerts) < 0 ||
	    alerts_load_details(alerts, &state->alert_details) < 0 ||
	    alerts_load_history(alerts, &state->alert_ring, &state->alert_firings) < 0)
		return;
	require(batch && alerts_copy_history(alerts, (struct wall_clock){ 0 }, 1, batch) == 0);
	read_alert_records(batch);
	alerts_save(alerts, &saved);
	alerts_save_details(alerts, &saved);
	alerts_save_firings(alerts, &saved);
	alert_ring_save(alerts_ring(alerts), &saved);
}

static int decode_set(struct snapshot in, unsigned version)
{
	AUTO_CLEAR(set_state) state = { 0 };
	int r = set_state_decode(in, version, &state);

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(state.engine.watches); i++) {
		AUTO_CLEAR(watch_state) watch = { 0 };

		watch_state_decode(&state.engine.watches[i], version, in.size % 2, &watch);
	}
	if (r == 0)
		load_alerts(&state);
	return r;
}

/* Each piece is a record. */
static int decode_journal(struct snapshot in)
{
	AUTO_CLEAR(journal_replay) replay = { 0 };
	AUTO_CLEAR(buffer) plain = { 0 };
	int r;

	do
		r = journal_replay_add(&replay, fuzz_take(&in));
	while (r == 0 && in.size > 0);
	r = r ?: journal_replay_finish(&replay, &plain);
	return r ?: decode_set((struct snapshot){ plain.data, plain.size }, STATE_VERSION);
}

static int decode_core(struct snapshot in)
{
	AUTO_CLEAR(core_state) state = { 0 };

	return core_state_decode(in, STATE_VERSION, &state);
}

static int load_series(struct series *series, struct snapshot in)
{
	AUTO_CLEAR(series_record_head) head = { 0 };

	return series_record_head_load(&head, &in) ?: series_load(series, &head, &in);
}

static int load_inherited(struct series *series, struct snapshot in)
{
	AUTO(layout) layout = NULL;

	return layout_load(&in, &layout) ?: series_load_inherited(series, layout, &in);
}

/* Each piece is a record, which amends those before it. What is loaded must make a page. */
static int decode_series(struct snapshot in, int (*load)(struct series *, struct snapshot))
{
	struct page page = { .number = 1 };
	struct exported *sets = NULL;
	int r = 0;

	require(exported_get(&sets, "s"));
	while (r == 0 && in.size > 0)
		r = load(&sets->series, fuzz_take(&in));
	if (r == 0 && sets->series.layout) {
		while (!page_write_rows(&page, sets))
			continue;
		series_save(&sets->series, &page.text);
		series_expire(&sets->series, INT64_MAX);
	}
	buffer_clear(&page.text);
	exported_drop(&sets);
	return r;
}

static int decode_scrapers(struct snapshot in)
{
	struct scraper_table table = { 0 };

	scraper_table_load(&table, &in);
	if (in.failed)
		return -EBADMSG;
	scraper_table_asked(&table, &in, "127.0.0.1", 1);
	scraper_table_served(&table, &in, 2);
	return 0;
}

static int take_tick(UNUSED void *userdata, const struct sample *tick)
{
	require(tick->layout);
	return 0;
}

static int decode_batch(struct snapshot in)
{
	AUTO(batch) batch = NULL;
	int r = batch_load(&in, &batch);

	if (r == 0 && batch->alerts)
		read_alert_records(batch->alerts);
	return r ?: history_excerpt_read(&batch->ticks, take_tick, NULL);
}

static int decode(char kind, struct snapshot in)
{
	switch (kind) {
	case 'j':
		return decode_journal(in);
	case 'c':
		return decode_core(in);
	case 's':
		return decode_series(in, load_series);
	case 'i':
		return decode_series(in, load_inherited);
	case 'p':
		return decode_scrapers(in);
	case 'b':
		return decode_batch(in);
	default:
		return state_version_is_known(kind - '0') ? decode_set(in, kind - '0') : 0;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	int r = size > 0 ? decode(text[0], (struct snapshot){ text + 1, size - 1 }) : 0;

	require(r == 0 || r == -EBADMSG);
	return 0;
}
