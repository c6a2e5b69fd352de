#include <sys/param.h>

#include "base/clock.h"
#include "base/duration.h"
#include "output/display.h"
#include "output/human.h"
#include "output/record.h"
#include "output/table.h"
#include "remote/firing.h"
#include "set/row_title.h"
#include "verbs.h"
#include "view/reading.h"
#include "view/title.h"

#define FIELDS "set,name,key,firing,value,timeUsec"

static const struct syntax syntax = {
	.usage = "[--follow]",
	.help = "Show the alerts that are firing.\n"
	        "\n"
	        "  -f, --follow  go on to show each alert as it fires and resolves\n",
	.shorts = "f",
	.longs = (const struct option[]){ { "follow", no_argument, NULL, 'f' }, { 0 } },
};

/* Below this a title says too little, and wrapping is the lesser evil. */
#define TITLE_WIDTH_MIN 16

struct listing {
	struct table table;
	/* The terminal is too narrow for the dates, so those of today are left out. */
	bool brief;
};

static void listing_clear(struct listing *listing)
{
	table_clear(&listing->table);
}

static void add_title(struct titles *titles, const json_t *alert)
{
	const char *key = remote_text(alert, "key"), *labels[LABEL_COUNT];
	AUTO_CLEAR(buffer) title = { 0 };

	for (enum label i = 0; i < LABEL_COUNT; i++)
		labels[i] = json_string_value(
		        json_object_get(json_object_get(alert, "labels"), label_name(i)));
	row_title_add(&title, key, json_string_value(json_object_get(alert, "rowName")), labels);
	titles_add(titles, buffer_string(&title), key);
}

/* The time for today, and otherwise the day. */
static struct human show_briefly(uint64_t usec)
{
	struct human date = human_date(usec), today = human_date(clock_usec(CLOCK_REALTIME));
	int length = (int)strcspn(date.text, " ");

	return strncmp(date.text, today.text, (size_t)length) == 0
	               ? human_time(usec, false)
	               : human_printf("%.*s", length, date.text);
}

static void add_line(struct table *table, bool brief, const json_t *alert, const char *title)
{
	const json_t *value = json_object_get(alert, "value");
	uint64_t usec = remote_number(alert, "timeUsec");
	struct reading reading = {
		.reason = json_is_number(value) ? NULL : "-",
		.value = json_number_value(value),
		.is_time = duration_is_unit(remote_text(alert, "unit")),
	};

	if (table->n_columns == 0) {
		table_column(table, "SINCE", ALIGN_LEFT);
		table_column(table, "STATE", ALIGN_LEFT);
		table_reserve(table, strlen("resolved"));
		table_column(table, "SET", ALIGN_LEFT);
		table_column(table, "ALERT", ALIGN_LEFT);
		table_column(table, "VALUE", ALIGN_RIGHT);
		table_column(table, "ROW", ALIGN_LEFT);
	}
	table_cell(table, "%s", (brief ? show_briefly(usec) : human_date(usec)).text);
	table_cell(table, json_is_true(json_object_get(alert, "firing")) ? "firing" : "resolved");
	table_cell(table, "%s", remote_text(alert, "set"));
	table_cell(table, "%s", remote_text(alert, "name"));
	table_cell(table, "%s", reading_text(reading).text);
	table_cell(table, "%s", title);
}

/* The columns that are left for the titles, once these alerts are in the table. */
static size_t room_for_titles(const struct listing *listing, const json_t *alerts)
{
	size_t columns = display_columns() ?: SIZE_MAX;
	AUTO_CLEAR(table) trial = { 0 };

	for (size_t i = 0; i < json_array_size(alerts); i++)
		add_line(&trial, listing->brief, json_array_get(alerts, i), "");
	table_widen_like(&trial, &listing->table);
	return columns - MIN(columns, table_indent(&trial, trial.n_columns - 1));
}

static int print_table(struct listing *listing, const json_t *alerts)
{
	AUTO_CLEAR(titles) titles = { .keys_are_rows = true };

	for (size_t i = 0; i < json_array_size(alerts); i++)
		add_title(&titles, json_array_get(alerts, i));
	if (titles_fit(&titles, SIZE_MAX) < 0)
		return -ENOMEM;
	if (!listing->brief && titles_width(&titles) > room_for_titles(listing, alerts)) {
		listing->brief = true;
		table_clear(&listing->table);
	}
	if (titles_fit(&titles, MAX(room_for_titles(listing, alerts), TITLE_WIDTH_MIN)) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < json_array_size(alerts); i++)
		add_line(&listing->table, listing->brief, json_array_get(alerts, i),
		         titles_get(&titles, i));
	return table_print(&listing->table, stdout);
}

static int print(enum format format, struct listing *listing, const json_t *alerts, bool first)
{
	int r = 0;

	if (first)
		record_begin(format, FIELDS);
	if (first && format == FORMAT_TABLE && json_array_size(alerts) == 0)
		puts("no alert is firing");
	if (format == FORMAT_TABLE)
		return json_array_size(alerts) > 0 ? print_table(listing, alerts) : 0;
	for (size_t i = 0; r == 0 && i < json_array_size(alerts); i++)
		r = record_print(format, FIELDS, json_incref(json_array_get(alerts, i)));
	return r;
}

int verb_alerts(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(firing) firing = { 0 };
	AUTO_CLEAR(listing) listing = { 0 };
	bool follow = false, first = true;

	while (options_next(options, &syntax, argc, argv) >= 0)
		follow = true;
	if (follow)
		options_need_daemon(options, "--follow");
	firing.stream.socket = options->socket;

	while ((first || follow) && output_flush()) {
		json_auto_t *changes = NULL;
		struct error error;
		int r = firing_next(&firing, &changes, &error);

		if (r < 0)
			return complain(EXIT_FAILURE, "%s", error.message);
		if (r == STREAM_LOST)
			complain(0, "%s", error.message);
		if (r != STREAM_REPLY) {
			stream_wait(&firing.stream);
			continue;
		}
		if (firing.stream.back)
			complain(0, "the daemon is back");
		if (print(options->format, &listing, changes, TAKE(first, false)) < 0)
			return complain_no_memory();
	}
	return EXIT_SUCCESS;
}
