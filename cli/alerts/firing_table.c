#include "alerts/firing_table.h"

#include <sys/param.h>

#include "alerts/cells.h"
#include "base/text.h"
#include "output/display.h"
#include "remote/remote.h"

void firing_table_clear(struct firing_table *table)
{
	table_clear(&table->table);
	json_decref(TAKE_PTR(table->rules));
}

static bool is_unknown(const json_t *firing)
{
	return strcmp(remote_text(firing, "state"), "unknown") == 0;
}

/* "2026-03-01 CET". */
static struct human day_of(uint64_t usec)
{
	struct human date = human_date(usec);

	return human_printf("%.*s%s", (int)strcspn(date.text, " "), date.text,
	                    strrchr(date.text, ' ') ?: "");
}

static void add_columns(struct table *table)
{
	if (table->n_columns > 0)
		return;
	table_column(table, "SINCE", ALIGN_LEFT);
	table_column(table, "LASTED", ALIGN_RIGHT);
	table_reserve(table, strlen("5min 30s"));
	alert_add_columns(table);
}

static void add_line(struct table *table, const json_t *firing, uint64_t since, const char *title)
{
	table_cell(table, "%s", human_time(since, false).text);
	table_cell(table, "%s%s", human_duration(remote_number(firing, "durationUsec")).text,
	           is_unknown(firing) ? "+" : "");
	alert_add_cells(table, firing, remote_text(firing, "state"), title);
}

static int fit_titles(const struct table *table, const json_t *firings, struct titles *titles)
{
	size_t columns = display_columns() ?: SIZE_MAX;
	AUTO_CLEAR(table) trial = { 0 };

	add_columns(&trial);
	for (size_t i = 0; i < json_array_size(firings); i++) {
		add_line(&trial, json_array_get(firings, i), 0, "");
		alert_add_title(titles, json_array_get(firings, i));
	}
	table_widen_like(&trial, table);
	columns -= MIN(columns, table_indent(&trial, trial.n_columns - 1));
	return titles_fit(titles, MAX(columns, ALERT_TITLE_WIDTH_MIN));
}

static int add_notes(struct firing_table *table, const json_t *firing)
{
	json_auto_t *rule = json_sprintf("%s: alert.%s = %s", remote_text(firing, "set"),
	                                 remote_text(firing, "name"), remote_text(firing, "rule"));

	table->has_unknown |= is_unknown(firing);
	table->rules = table->rules ?: json_object();
	return json_object_set_new(table->rules, json_string_value(rule), json_null());
}

int firing_table_print(struct firing_table *table, const json_t *firings)
{
	AUTO_CLEAR(titles) titles = { .keys_are_rows = true };

	if (json_array_size(firings) == 0)
		return 0;
	add_columns(&table->table);
	if (fit_titles(&table->table, firings, &titles) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < json_array_size(firings); i++) {
		const json_t *firing = json_array_get(firings, i);
		uint64_t since = remote_number(firing, "sinceUsec");
		struct human day = day_of(since);

		if (strcmp(TAKE(table->day, day).text, day.text) != 0)
			table_remark(&table->table, 0, day.text);
		add_line(&table->table, firing, since, titles_get(&titles, i));
		if (add_notes(table, firing) < 0)
			return -ENOMEM;
	}
	return table_print(&table->table, stdout);
}

int firing_table_print_notes(const struct firing_table *table)
{
	AUTO_CLEAR(buffer) text = { 0 };
	json_t *rules = table->rules;

	if (!rules)
		return 0;
	for (void *at = json_object_iter(rules); at; at = json_object_iter_next(rules, at)) {
		buffer_add_char(&text, '\n');
		text_add_printable(&text, json_object_iter_key(at));
	}
	if (!buffer_string(&text))
		return -ENOMEM;
	puts(text.data);
	if (table->has_unknown)
		puts("unknown: it fired for at least that long, and its end was not recorded");
	return 0;
}
