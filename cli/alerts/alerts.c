#include <sys/param.h>

#include "alerts/cells.h"
#include "alerts/past.h"
#include "base/clock.h"
#include "output/display.h"
#include "output/human.h"
#include "output/record.h"
#include "output/table.h"
#include "remote/catalog.h"
#include "remote/firing.h"
#include "verbs.h"

#define FIELDS "set,name,key,firing,value,timeUsec"

enum {
	OPTION_SINCE = 1,
	OPTION_UNTIL,
};

static const struct syntax syntax = {
	.usage = "[SET] [--since T] [--until T] [--follow]",
	.help = "Show the alerts that are firing, or each time that one fired in the past.\n"
	        "\n"
	        "  --since T     all that fired from then on: 03:12, yesterday, 2h\n"
	        "  --until T     and up to then\n"
	        "  -f, --follow  go on to show each alert as it fires and resolves\n",
	.shorts = "f",
	.longs = (const struct option[]){ { "since", required_argument, NULL, OPTION_SINCE },
	                                  { "until", required_argument, NULL, OPTION_UNTIL },
	                                  { "follow", no_argument, NULL, 'f' },
	                                  { 0 } },
	.max_arguments = 1,
};

struct listing {
	struct table table;
	/* The terminal is too narrow for the dates, so those of today are left out. */
	bool brief;
};

static void listing_clear(struct listing *listing)
{
	table_clear(&listing->table);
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
	uint64_t usec = remote_number(alert, "timeUsec");

	if (table->n_columns == 0) {
		table_column(table, "SINCE", ALIGN_LEFT);
		alert_add_columns(table);
	}
	table_cell(table, "%s", (brief ? show_briefly(usec) : human_date(usec)).text);
	alert_add_cells(table, alert,
	                json_is_true(json_object_get(alert, "firing")) ? "firing" : "resolved",
	                title);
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
		alert_add_title(&titles, json_array_get(alerts, i));
	if (titles_fit(&titles, SIZE_MAX) < 0)
		return -ENOMEM;
	if (!listing->brief && titles_width(&titles) > room_for_titles(listing, alerts)) {
		listing->brief = true;
		table_clear(&listing->table);
	}
	if (titles_fit(&titles, MAX(room_for_titles(listing, alerts), ALERT_TITLE_WIDTH_MIN)) < 0)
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

static void keep_only(json_t *alerts, const char *set)
{
	for (size_t i = json_array_size(alerts); set && i-- > 0;)
		if (strcmp(remote_text(json_array_get(alerts, i), "set"), set) != 0)
			json_array_remove(alerts, i);
}

static int show_present(const struct options *options, const char *set, bool follow)
{
	AUTO_CLEAR(firing) firing = { .stream.socket = options->socket };
	AUTO_CLEAR(listing) listing = { 0 };
	AUTO_CLEAR(catalog) catalog = { 0 };
	struct error error;
	bool first = true;

	if (set && !catalog_load_set(&catalog, options->socket, set, &error))
		return complain(EXIT_FAILURE, "%s", error.message);
	while ((first || follow) && output_flush()) {
		json_auto_t *changes = NULL;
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
		keep_only(changes, set);
		if (print(options->format, &listing, changes, TAKE(first, false)) < 0)
			return complain_no_memory();
	}
	return EXIT_SUCCESS;
}

int verb_alerts(struct options *options, int argc, char **argv)
{
	struct past_alerts_request request = { 0 };
	int option;

	while ((option = options_next(options, &syntax, argc, argv)) >= 0) {
		if (option == OPTION_SINCE)
			request.since = optarg;
		else if (option == OPTION_UNTIL)
			request.until = optarg;
		else
			request.follow = true;
	}
	request.set = argv[optind];
	if (request.follow)
		options_need_daemon(options, "--follow");
	if (request.follow && request.until)
		return complain(EXIT_USAGE, "--follow has no end; leave out --until");
	if (request.since || request.until || options->file)
		return past_alerts_show(options, &request);
	return show_present(options, request.set, request.follow);
}
