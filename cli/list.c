#include <inttypes.h>

#include "base/duration.h"
#include "output/csv.h"
#include "output/display.h"
#include "output/table.h"
#include "verbs.h"
#include "view/reading.h"

static const struct syntax syntax = {
	.usage = "[SET]",
	.help = "List the daemon's sets, with the reason for all that is not counted. With a SET,\n"
	        "list its events and metrics.\n",
	.max_arguments = 1,
};

static int print_csv(const struct catalog_set *sets, size_t n_sets, bool events)
{
	struct csv csv = { .out = stdout };

	csv_header(&csv, events ? "name,state,reason,unit,scale"
	                        : "name,state,reason,engine,by,intervalUsec,historyUsec,fds");
	for (size_t i = 0; events && i < sets->n_events; i++) {
		const struct catalog_event *event = &sets->events[i];

		csv_text(&csv, event->name);
		csv_text(&csv, event->state);
		csv_text(&csv, event->reason);
		csv_text(&csv, event->unit);
		csv_number(&csv, "%.15g", event->scale);
		csv_end(&csv);
	}
	for (const struct catalog_set *set = sets; !events && set < sets + n_sets; set++) {
		csv_text(&csv, set->name);
		csv_text(&csv, set->state);
		csv_text(&csv, set->reason);
		csv_text(&csv, set->engine);
		csv_text(&csv, set->by);
		csv_number(&csv, "%" PRIu64, set->interval_usec);
		csv_number(&csv, "%" PRIu64, set->history_usec);
		csv_number(&csv, "%" PRIu64, set->fds);
		csv_end(&csv);
	}
	return csv.failed ? -ENOMEM : 0;
}

static int print_sets(const struct catalog_set *sets, size_t n_sets)
{
	static const char *const titles[] = { "SET",      "STATE",   "BY",  "ENGINE",
		                              "INTERVAL", "HISTORY", "FDS", "EVENTS" };
	AUTO_CLEAR(table) table = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(&table, titles[i], i < 4 ? ALIGN_LEFT : ALIGN_RIGHT);
	for (const struct catalog_set *set = sets; set < sets + n_sets; set++) {
		size_t counted = 0;

		for (size_t i = 0; i < set->n_events; i++)
			counted += !catalog_event_is_uncounted(&set->events[i]);
		table_cell(&table, "%s", set->name);
		table_cell(&table, "%s", set->state);
		table_cell(&table, "%s", set->by);
		table_cell(&table, "%s", set->engine);
		table_cell(&table, "%s", duration_format(set->interval_usec).text);
		table_cell(&table, "%s",
		           set->history_usec ? duration_format(set->history_usec).text : "-");
		table_cell(&table, "%" PRIu64, set->fds);
		if (counted == set->n_events)
			table_cell(&table, "%zu", counted);
		else
			table_cell(&table, "%zu of %zu", counted, set->n_events);
	}
	return table_print(&table, stdout);
}

static int print_reasons(const struct catalog_set *sets, size_t n_sets)
{
	AUTO_CLEAR(buffer) note = { 0 };
	const char *gap = "\n";

	for (const struct catalog_set *set = sets; set < sets + n_sets; set++) {
		size_t next = 0;

		buffer_add_string(&note, set->reason);
		while (note.size > 0 || reading_next_uncounted(set, &next, &note)) {
			fputs(TAKE(gap, ""), stdout);
			if (!buffer_string(&note) ||
			    display_print("%s: %s", set->name, note.data) < 0)
				return -ENOMEM;
			buffer_reset(&note);
		}
	}
	return 0;
}

static int print_events(const struct catalog_set *set)
{
	AUTO_CLEAR(table) table = { 0 };
	const char *metric;

	if (*set->reason && display_print("%s", set->reason) < 0)
		return -ENOMEM;
	putchar('\n');
	table_column(&table, "EVENT", ALIGN_LEFT);
	table_column(&table, "STATE", ALIGN_LEFT);
	table_column(&table, "UNIT", ALIGN_LEFT);
	table_column(&table, "REASON", ALIGN_LEFT);
	for (size_t i = 0; i < set->n_events; i++) {
		table_cell(&table, "%s", set->events[i].name);
		table_cell(&table, "%s", set->events[i].state);
		table_cell(&table, "%s", set->events[i].unit);
		table_cell(&table, "%s", set->events[i].reason);
	}
	for (size_t i = 0; (metric = catalog_metric(set, i)); i++) {
		table_cell(&table, "%s", metric);
		table_cell(&table, "metric");
		table_cell(&table, "%s", "");
		table_cell(&table, "%s", "");
	}
	return table_print(&table, stdout);
}

static int print(enum format format, const struct catalog_set *sets, size_t n_sets, bool events)
{
	int r = 0;

	if (format == FORMAT_CSV)
		return print_csv(sets, n_sets, events);
	if (format == FORMAT_TABLE)
		return print_sets(sets, n_sets)
		               ?: (events ? print_events(sets) : print_reasons(sets, n_sets));
	for (size_t i = 0; r == 0 && i < n_sets; i++)
		r = output_json(stdout, json_incref(sets[i].json));
	return r;
}

int verb_list(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(catalog) catalog = { 0 };
	const struct catalog_set *set = NULL;
	struct error error;

	options_next(options, &syntax, argc, argv);
	if (catalog_load(&catalog, options->socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (argv[optind]) {
		set = catalog_find(&catalog, argv[optind], &error);
		if (!set)
			return complain(EXIT_FAILURE, "%s", error.message);
	}
	if (print(options->format, set ?: catalog.sets, set ? 1 : catalog.n_sets, set) < 0)
		return complain_no_memory();
	if (catalog.n_sets == 0)
		complain(0, "the config has no sets; add a [set NAME] and run counterctl reload");
	return EXIT_SUCCESS;
}
