#include <inttypes.h>
#include <pwd.h>

#include "base/duration.h"
#include "output/display.h"
#include "output/record.h"
#include "output/table.h"
#include "remote/past.h"
#include "verbs.h"
#include "view/reading.h"

#define OPTION_ALL 1

static const struct syntax syntax = {
	.usage = "[SET] [--all]",
	.help = "List the daemon's sets, with how far back their history goes, and the reason for\n"
	        "all that is not counted. With a SET, list its events and metrics.\n"
	        "\n"
	        "  --all  with --json or --csv, also the sets that are only in history\n",
	.longs = (const struct option[]){ { "all", no_argument, NULL, OPTION_ALL }, { 0 } },
	.max_arguments = 1,
};

static json_t *owner_of(const struct catalog_set *set)
{
	return json_object_get(set->json, "owner");
}

static void add_owner(struct table *table, const struct catalog_set *set)
{
	const struct passwd *user;
	json_int_t uid;

	if (json_unpack(owner_of(set), "{s:I}", "uid", &uid) < 0)
		table_cell(table, "-");
	else if ((user = getpwuid((uid_t)uid)))
		table_cell(table, "%s", user->pw_name);
	else
		table_cell(table, "%u", (unsigned)uid);
}

static void add_duration(struct table *table, uint64_t usec)
{
	table_cell(table, "%s", usec ? duration_format(usec).text : "-");
}

static void add_interval(struct table *table, const struct catalog_set *set)
{
	if (set->effective_interval_usec)
		table_cell(table, "%s (now %s)", duration_format(set->interval_usec).text,
		           duration_format(set->effective_interval_usec).text);
	else
		add_duration(table, set->interval_usec);
}

static int print_sets(const struct catalog_set *sets, size_t n_sets)
{
	static const char *const titles[] = {
		"SET", "STATE", "BY", "ENGINE", "INTERVAL", "HISTORY"
	};
	bool has_owners = false, has_keep = false;
	AUTO_CLEAR(table) table = { 0 };

	for (size_t i = 0; i < n_sets; i++) {
		has_owners |= catalog_set_is_opened(&sets[i]);
		has_keep |= sets[i].keep_usec > 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(&table, titles[i], i < 4 ? ALIGN_LEFT : ALIGN_RIGHT);
	if (has_keep)
		table_column(&table, "KEEP", ALIGN_RIGHT);
	table_column(&table, "FDS", ALIGN_RIGHT);
	table_column(&table, "EVENTS", ALIGN_RIGHT);
	if (has_owners)
		table_column(&table, "OWNER", ALIGN_LEFT);
	for (const struct catalog_set *set = sets; set < sets + n_sets; set++) {
		size_t counted = 0;

		for (size_t i = 0; i < set->n_events; i++)
			counted += !catalog_event_is_uncounted(&set->events[i]);
		table_cell(&table, "%s", set->name);
		table_cell(&table, "%s", set->state);
		table_cell(&table, "%s", set->by);
		table_cell(&table, "%s", set->engine);
		add_interval(&table, set);
		add_duration(&table, set->history_usec);
		if (has_keep)
			add_duration(&table, set->keep_usec);
		table_cell(&table, "%" PRIu64, set->fds);
		if (counted == set->n_events)
			table_cell(&table, "%zu", counted);
		else
			table_cell(&table, "%zu of %zu", counted, set->n_events);
		if (has_owners)
			add_owner(&table, set);
	}
	return table_print(&table, stdout);
}

/* The rest of a line of print_kept(). */
static void add_reach(struct table *table, const struct catalog_set *set, uint64_t since_usec,
                      const char *limit)
{
	uint64_t until = set->kept.until_usec;
	AUTO_CLEAR(buffer) why = { 0 };

	past_add_limit(&why, set, limit);
	table_cell(table, "%s", human_date(since_usec).text);
	table_cell(table, "%s", human_duration(until > since_usec ? until - since_usec : 0).text);
	table_cell(table, "%s", buffer_string(&why) ?: limit);
}

static int print_kept(const struct catalog_set *sets, size_t n_sets)
{
	AUTO_CLEAR(table) table = { 0 };
	bool any = false;

	table_column(&table, "SET", ALIGN_LEFT);
	table_column(&table, "OLDEST", ALIGN_LEFT);
	table_column(&table, "SPAN", ALIGN_RIGHT);
	table_column(&table, "WHY NOTHING IS OLDER", ALIGN_LEFT);
	for (const struct catalog_set *set = sets; set < sets + n_sets; set++) {
		const struct catalog_kept *kept = &set->kept;

		if (kept->until_usec == 0)
			continue;
		any = true;
		table_cell(&table, "%s", set->name);
		add_reach(&table, set, kept->since_usec, kept->limit);
		if (kept->ticks_since_usec > kept->since_usec) {
			table_cell(&table, "  ticks");
			add_reach(&table, set, kept->ticks_since_usec, kept->ticks_limit);
		} else if (kept->ticks_since_usec == 0) {
			table_remark(&table, 1, "only summaries are left");
		}
	}
	if (!any)
		return 0;
	putchar('\n');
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

	if ((*set->reason && display_print("%s", set->reason) < 0) || print_kept(set, 1) < 0)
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
		table_cell(&table, "%s", catalog_metric_unit(set, metric));
		table_cell(&table, "%s", "");
	}
	return table_print(&table, stdout);
}

/* For CSV, which cannot nest: the members of `kept` join those of the set. */
static json_t *flatten(const struct catalog_set *set)
{
	json_t *flat = json_copy(set->json), *kept = json_object_get(set->json, "kept");

	if (kept && json_object_update(flat, kept) < 0)
		json_decref(TAKE_PTR(flat));
	return flat;
}

static int print_set_records(enum format format, const struct catalog_set *sets, size_t n_sets)
{
	static const char fields[] = "name,state,reason,engine,by,intervalUsec,historyUsec,fds,"
	                             "keepUsec,sinceUsec,ticksSinceUsec,untilUsec,limit,ticksLimit";
	int r = 0;

	record_begin(format, fields);
	for (size_t i = 0; r == 0 && i < n_sets; i++)
		r = record_print(format, fields,
		                 format == FORMAT_CSV ? flatten(&sets[i])
		                                      : json_incref(sets[i].json));
	return r;
}

static int print_event_records(const struct catalog_set *set)
{
	static const char fields[] = "name,state,reason,unit,scale,keyed,histogram";
	json_t *events = json_object_get(set->json, "events");
	int r = 0;

	record_begin(FORMAT_CSV, fields);
	for (size_t i = 0; r == 0 && i < json_array_size(events); i++)
		r = record_print(FORMAT_CSV, fields, json_incref(json_array_get(events, i)));
	return r;
}

static int print_one(enum format format, const struct catalog_set *set)
{
	if (format == FORMAT_TABLE)
		return print_sets(set, 1) ?: print_events(set);
	return format == FORMAT_CSV ? print_event_records(set) : print_set_records(format, set, 1);
}

static int print_all(enum format format, const struct catalog_set *sets, size_t n_sets)
{
	if (format != FORMAT_TABLE)
		return print_set_records(format, sets, n_sets);
	return print_sets(sets, n_sets) ?: print_kept(sets, n_sets) ?: print_reasons(sets, n_sets);
}

int verb_list(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(catalog) catalog = { 0 };
	const struct catalog_set *set = NULL;
	struct error error;
	bool all = false;
	size_t n_sets;

	while (options_next(options, &syntax, argc, argv) == OPTION_ALL)
		all = true;
	if (catalog_load(&catalog, options->socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (argv[optind]) {
		set = catalog_find_recorded(&catalog, argv[optind], &error);
		if (!set)
			return complain(EXIT_FAILURE, "%s", error.message);
	}
	/* A program may go on to read each set that it is given, which a past set does not allow.
	 */
	all |= options->format == FORMAT_TABLE || options->file;
	n_sets = catalog.n_sets + (all ? catalog.n_past_sets : 0);
	if ((set ? print_one(options->format, set)
	         : print_all(options->format, catalog.sets, n_sets)) < 0)
		return complain_no_memory();
	if (catalog.n_sets == 0 && !options->file)
		complain(0, "the config has no sets; add a [set NAME] and run counterctl reload");
	return EXIT_SUCCESS;
}
