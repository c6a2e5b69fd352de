#include "base/duration.h"
#include "output/human.h"
#include "output/record.h"
#include "output/table.h"
#include "remote/firing.h"
#include "verbs.h"
#include "view/reading.h"

#define FIELDS "set,name,key,firing,value,timeUsec"

static const struct syntax syntax = {
	.usage = "[--follow]",
	.help = "Show the alerts that are firing.\n"
	        "\n"
	        "  -f, --follow  go on to show each alert as it fires and resolves\n",
	.shorts = "f",
	.longs = (const struct option[]){ { "follow", no_argument, NULL, 'f' }, { 0 } },
};

static void add_line(struct table *table, const json_t *alert)
{
	const json_t *value = json_object_get(alert, "value");
	struct reading reading = {
		.reason = json_is_number(value) ? NULL : "-",
		.value = json_number_value(value),
		.is_time = duration_is_unit(remote_text(alert, "unit")),
	};

	table_cell(table, "%s", human_date(remote_number(alert, "timeUsec")).text);
	table_cell(table, json_is_true(json_object_get(alert, "firing")) ? "firing" : "resolved");
	table_cell(table, "%s", remote_text(alert, "set"));
	table_cell(table, "%s", remote_text(alert, "name"));
	table_cell(table, "%s", reading_text(reading).text);
	table_cell(table, "%s", reading_key(remote_text(alert, "key")));
}

static int print(enum format format, struct table *table, const json_t *alerts, bool first)
{
	int r = 0;

	if (first)
		record_begin(format, FIELDS);
	if (first && format == FORMAT_TABLE && json_array_size(alerts) == 0)
		puts("no alert is firing");
	for (size_t i = 0; r == 0 && i < json_array_size(alerts); i++) {
		json_t *alert = json_array_get(alerts, i);

		if (format == FORMAT_TABLE)
			add_line(table, alert);
		else
			r = record_print(format, FIELDS, json_incref(alert));
	}
	if (format == FORMAT_TABLE && json_array_size(alerts) > 0)
		return table_print(table, stdout);
	return r;
}

int verb_alerts(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(firing) firing = { 0 };
	AUTO_CLEAR(table) table = { 0 };
	bool follow = false, first = true;

	while (options_next(options, &syntax, argc, argv) >= 0)
		follow = true;
	firing.stream.socket = options->socket;
	table_column(&table, "SINCE", ALIGN_LEFT);
	table_column(&table, "STATE", ALIGN_LEFT);
	table_reserve(&table, strlen("resolved"));
	table_column(&table, "SET", ALIGN_LEFT);
	table_column(&table, "ALERT", ALIGN_LEFT);
	table_column(&table, "VALUE", ALIGN_RIGHT);
	table_column(&table, "ROW", ALIGN_LEFT);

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
		if (print(options->format, &table, changes, TAKE(first, false)) < 0)
			return complain_no_memory();
	}
	return EXIT_SUCCESS;
}
