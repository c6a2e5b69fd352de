#include "save/summary.h"

#include "history/alert_query.h"
#include "history/clock_steps.h"
#include "output/display.h"
#include "output/human.h"
#include "output/output.h"
#include "output/record.h"
#include "output/table.h"

#define FIELDS "set,sinceUsec,untilUsec,ticksSinceUsec,ticks,alerts,skipped"

static int count_alerts(struct save_summary *summary, struct history_store *store,
                        struct error *error)
{
	const struct alert_request request = { .set = summary->set, .until_usec = UINT64_MAX };
	AUTO(alert_query) query = NULL;
	AUTO_CLEAR(buffer) text = { 0 };
	int r = 1;

	if (alert_query_new(&request, NULL, &query) < 0)
		return error_no_memory(error);
	while (r > 0) {
		json_auto_t *reply = NULL;

		buffer_reset(&text);
		r = alert_query_next(query, store, &text, error);
		if (r < 0 || text.size == 0)
			continue;
		reply = json_loadb(text.data, text.size, 0, NULL);
		if (!reply)
			return error_no_memory(error);
		summary->n_alerts += json_array_size(json_object_get(reply, "firings"));
	}
	return r;
}

int save_summary_read(struct save_summary *summary, struct history_store *store,
                      struct error *error)
{
	const struct stored_set *set = history_store_find_set(store, summary->set);

	for (size_t i = 0; set && i < set->n_runs; i++) {
		const struct sample_range *ticks = &set->runs[i].tiers[TIER_TICKS];
		struct sample_range all = history_run_range(&set->runs[i]);

		if (i == 0)
			summary->since_usec = all.since_usec;
		if (summary->n_ticks == 0)
			summary->ticks_since_usec = ticks->since_usec;
		summary->until_usec = all.until_usec;
		summary->n_ticks += ticks->n_samples;
	}
	return count_alerts(summary, store, error);
}

static json_t *optional_number(uint64_t number)
{
	return number > 0 ? json_integer((json_int_t)number) : NULL;
}

static int print_record(enum format format, const struct save_summary *summary)
{
	return record_print(format, FIELDS,
	                    json_pack("{s:s,s:o*,s:o*,s:o*,s:I,s:I,s:o*}", "set", summary->set,
	                              "sinceUsec", optional_number(summary->since_usec),
	                              "untilUsec", optional_number(summary->until_usec),
	                              "ticksSinceUsec", optional_number(summary->ticks_since_usec),
	                              "ticks", (json_int_t)summary->n_ticks, "alerts",
	                              (json_int_t)summary->n_alerts, "skipped",
	                              optional_number(summary->n_skipped)));
}

static void add_line(struct table *table, const struct save_summary *summary)
{
	bool has_samples = summary->until_usec > 0;
	char remark[80];

	table_cell(table, "%s", summary->set);
	table_cell(table, "%s", has_samples ? human_date(summary->since_usec).text : "-");
	table_cell(table, "%s", has_samples ? human_date(summary->until_usec).text : "-");
	table_cell(table, "%s", human_count(summary->n_ticks).text);
	table_cell(table, "%s", human_count(summary->n_alerts).text);
	if (!has_samples || summary->ticks_since_usec == summary->since_usec)
		return;
	snprintf(remark, sizeof(remark), "only summaries%s%s", summary->n_ticks ? " before " : "",
	         summary->n_ticks ? human_date(summary->ticks_since_usec).text : "");
	table_remark(table, 1, remark);
}

int save_summary_print(enum format format, const struct save_summary *summaries, size_t count,
                       const char *file, uint64_t bytes)
{
	static const char *const titles[] = { "SET", "FROM", "TO", "TICKS", "ALERTS" };
	AUTO_CLEAR(table) table = { 0 };
	int r = 0;

	record_begin(format, FIELDS);
	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(&table, titles[i], i < 3 ? ALIGN_LEFT : ALIGN_RIGHT);
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (save_summary_is_empty(&summaries[i]))
			continue;
		if (format == FORMAT_TABLE)
			add_line(&table, &summaries[i]);
		else
			r = print_record(format, &summaries[i]);
	}
	if (format != FORMAT_TABLE)
		return r;
	return table_print(&table, stdout)
	               ?: display_print("wrote %s to %s", human_bytes(bytes).text, file);
}
