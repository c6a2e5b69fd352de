#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/text.h"
#include "history/report.h"
#include "output/display.h"
#include "verbs.h"
#include "view/export.h"
#include "view/parts.h"

#define DEFAULT_PARTS 3
/* How many summaries to ask for. A table needs one for each character of a sparkline. */
#define POINTS_MIN 80
#define POINTS_MAX 170

enum {
	OPTION_SINCE = 1,
	OPTION_UNTIL,
	OPTION_ROW,
	OPTION_SORT,
	OPTION_STEP,
	OPTION_SUMMARIES,
	OPTION_ROWS,
	OPTION_PARTS,
	OPTION_PLOT
};

static const struct syntax syntax = {
	.usage = "SET [--since T] [--until T] [OPTION...]",
	.help = "Show what happened: each event's peak with its time and row, and its busiest\n"
	        "rows with sparklines. With --json or --csv, print the samples themselves.\n"
	        "\n"
	        "  --since T         begin at T, such as 03:12, yesterday, \"2026-12-29 03:12\",\n"
	        "                    or 10min for that long ago; default all that is kept\n"
	        "  --until T         end at T; default now\n"
	        "  -e, --event GLOB  only these events and metrics; may repeat\n"
	        "  --row GLOB        only the rows with this name, as it is shown, or this key;\n"
	        "                    may repeat\n"
	        "  --sort ORDER      rank the rows by peak or by total; default by both\n"
	        "  --step D          merge ticks into samples of D, which flattens short bursts\n"
	        "  --summaries       merge them by the clock instead, and keep their peaks\n"
	        "  --rows N          rows for each event; default 4, and in a plot 5 (at most 7)\n"
	        "  --parts N         parts for each row of an event with key=; default 3\n"
	        "  --plot FILE.svg   draw the time series too, and histograms as heat maps\n",
	.shorts = "e:",
	.longs = (const struct option[]){ { "since", required_argument, NULL, OPTION_SINCE },
	                                  { "until", required_argument, NULL, OPTION_UNTIL },
	                                  { "event", required_argument, NULL, 'e' },
	                                  { "row", required_argument, NULL, OPTION_ROW },
	                                  { "sort", required_argument, NULL, OPTION_SORT },
	                                  { "step", required_argument, NULL, OPTION_STEP },
	                                  { "summaries", no_argument, NULL, OPTION_SUMMARIES },
	                                  { "rows", required_argument, NULL, OPTION_ROWS },
	                                  { "parts", required_argument, NULL, OPTION_PARTS },
	                                  { "plot", required_argument, NULL, OPTION_PLOT },
	                                  { 0 } },
	.min_arguments = 1,
	.max_arguments = 1,
};

struct query {
	const struct options *options;
	const char *since, *until;
	uint64_t step_usec;
	bool summaries;
	struct globs events, rows;
	const char *plot;
	struct report report;
	/* What the samples had, before and after the selection. */
	bool has_samples, has_events, has_rows;
};

static void query_clear(struct query *query)
{
	report_clear(&query->report);
}

static enum row_order parse_order(void)
{
	if (strcmp(optarg, "peak") == 0)
		return ORDER_PEAK;
	if (strcmp(optarg, "total") == 0)
		return ORDER_TOTAL;
	exit(complain(EXIT_USAGE, "--sort takes peak or total, not \"%.64s\"", optarg));
}

/* SVG under the name of another format would open in no viewer. */
static const char *plot_path(void)
{
	const char *suffix = strrchr(basename(optarg), '.');

	if (suffix && strcasecmp(suffix, ".svg") != 0)
		exit(complain(EXIT_USAGE, "--plot writes SVG; name the file .svg, not %.16s",
		              suffix));
	return optarg;
}

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static bool wants_report(const struct query *query)
{
	return query->options->format == FORMAT_TABLE || query->plot;
}

static bool has_selected_name(const struct globs *globs, const struct counterd_sample *sample)
{
	const char *name;

	for (size_t i = 0; (name = counterd_sample_event(sample, i)); i++)
		if (globs_select(globs, name))
			return true;
	for (size_t i = 0; (name = counterd_sample_metric(sample, i)); i++)
		if (globs_select(globs, name))
			return true;
	return false;
}

static int take(void *userdata, const struct catalog_set *set, const struct counterd_reply *reply,
                struct error *error)
{
	const struct counterd_sample *sample = counterd_reply_sample(reply);
	struct query *query = userdata;
	struct export_selection selection = { &query->events, &query->rows, set->by };
	int r = 0;

	if (counterd_reply_skipped(reply) > 0)
		complain(0, "ticks that left the history before they were read: %" PRIu64,
		         counterd_reply_skipped(reply));
	if (!sample)
		return 0;
	if (strcmp(set->kept.limit, "disk") == 0 && !TAKE(query->report.lacks_disk, true))
		complain(0,
		         "the disk does not answer, so this is only what counterd has in memory");
	query->has_samples = true;
	query->has_events = query->has_events || has_selected_name(&query->events, sample);
	if (query->options->format != FORMAT_TABLE) {
		r = export_past_sample(query->options->format, reply, &selection);
		query->has_rows |= r > 0;
	}
	if (r >= 0 && wants_report(query))
		r = report_add(&query->report, set, sample);
	if (r == -E2BIG)
		return error_set(
		        error, r,
		        "that is more than %zu values; ask for fewer with --since or --step",
		        TIMELINE_SPANS_MAX);
	if (r < 0)
		return error_no_memory(error);
	return !output_flush() && !query->plot;
}

static int fetch(struct query *query, struct error *error)
{
	struct report *report = &query->report;
	struct past_query past = { query->options->socket, report->set, report->range,
		                   query->step_usec, query->summaries };
	bool is_table = query->options->format == FORMAT_TABLE;
	size_t points = is_table && !query->plot ? MAX(display_columns(), POINTS_MIN) : POINTS_MAX;

	if (past.step_usec == 0 && (is_table || query->summaries)) {
		past.step_usec = past_step(past.set, past_range_length(&past.range, past.set),
		                           MIN(points, POINTS_MAX));
		past.summaries = past.step_usec > 0;
	}
	report->asked_step_usec = past.step_usec;
	report->timeline.flattens = past.step_usec > 0 && !past.summaries;
	report->timeline.keeps_bucket_spans = query->plot;
	report->timeline.sums_breakdowns = true;
	report->timeline.takes_remainder = true;
	report->timeline.remainder_apart = query->rows.count == 0;
	report->timeline.splits_units = true;
	report->timeline.names = &query->events;
	return past_fetch(&past, take, query, error);
}

static int write_plot(struct report *report, const char *path)
{
	AUTO_CLEAR(buffer) svg = { 0 };
	bool written;
	FILE *file;

	if (report_plot(report, &svg) < 0)
		return complain_no_memory();
	file = fopen(path, "we");
	written = file && fwrite(svg.data, 1, svg.size, file) == svg.size;
	if (!file || fclose(file) != 0 || !written)
		return complain(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
	return EXIT_SUCCESS;
}

static int complain_unselected(const struct query *query, const char *what, const char *flag,
                               const struct globs *globs)
{
	AUTO_CLEAR(buffer) list = { 0 };
	AUTO_CLEAR(buffer) advice = { 0 };

	for (size_t i = 0; i < globs->count; i++)
		buffer_printf(&list, "%s\"%s\"", i > 0 ? " or " : "", globs->items[i]);
	if (!text_has_wildcard(globs->items[0]))
		buffer_printf(&advice, "; for part of a name, write %s '*%s*'", flag,
		              globs->items[0]);
	if (!buffer_string(&list) || !buffer_string(&advice))
		return complain_no_memory();
	return complain(EXIT_FAILURE, "\"%s\" had no %s %s in that time%s", query->report.set->name,
	                what, list.data, buffer_string(&advice));
}

static int run(struct query *query)
{
	struct report *report = &query->report;
	bool has_history = catalog_set_has_history(report->set);
	struct error error;

	if (has_history) {
		export_past_begin(query->options->format);
		if (fetch(query, &error) < 0)
			return complain(EXIT_FAILURE, "%s", error.message);
	}
	if (!query->has_samples) {
		past_explain_empty(report->set, &report->range, report->now_usec, &error);
		return complain(query->plot || !has_history ? EXIT_FAILURE : EXIT_SUCCESS, "%s",
		                error.message);
	}
	if (!output_flush() && !query->plot)
		return EXIT_SUCCESS;
	if (wants_report(query)) {
		if (report_finish(report, &query->rows) < 0)
			return complain_no_memory();
		query->has_rows |= report->timeline.n_traces > 0;
	}
	if (query->events.count > 0 && !query->has_events)
		return complain_unselected(query, "event or metric", "--event", &query->events);
	if (query->rows.count > 0 && !query->has_rows)
		return complain_unselected(query, "row with the name or key", "--row",
		                           &query->rows);
	if (query->options->format == FORMAT_TABLE && report_print(report) < 0)
		return complain_no_memory();
	return query->plot ? write_plot(report, query->plot) : EXIT_SUCCESS;
}

static void take_option(struct query *query, int option)
{
	if (option == OPTION_SINCE)
		query->since = optarg;
	else if (option == OPTION_UNTIL)
		query->until = optarg;
	else if (option == 'e')
		globs_add(&query->events, "--event");
	else if (option == OPTION_ROW)
		globs_add(&query->rows, "--row");
	else if (option == OPTION_SORT)
		query->report.order = parse_order();
	else if (option == OPTION_STEP)
		query->step_usec = options_duration("--step");
	else if (option == OPTION_SUMMARIES)
		query->summaries = true;
	else if (option == OPTION_ROWS)
		query->report.rows = options_number("--rows", 1, REPORT_ROWS_MAX);
	else if (option == OPTION_PARTS)
		query->report.parts = options_number("--parts", 0, PARTS_LIMIT);
	else
		query->plot = plot_path();
}

static void read_range(struct query *query, struct present now)
{
	struct error error;

	query->report.now_usec = now.usec;
	if (past_range_parse(query->since, query->until, now, &query->report.range, &error) < 0)
		exit(complain(EXIT_USAGE, "%s", error.message));
}

int verb_history(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(query) query = { .options = options, .report.parts = DEFAULT_PARTS };
	AUTO_CLEAR(catalog) catalog = { 0 };
	struct error error;
	int option;

	while ((option = options_next(options, &syntax, argc, argv)) >= 0)
		take_option(&query, option);
	if (query.report.order != ORDER_MIXED && !wants_report(&query))
		return complain(EXIT_USAGE,
		                "--sort is for the table and the plot; --json and --csv "
		                "are in the order of time");
	if (query.plot && options->file && is_same_file(query.plot, options->file))
		return complain(EXIT_USAGE, "--plot would overwrite the file that --file reads");
	/* A mistake is told before the daemon is asked, but only a file knows its "now". */
	if (!options->file)
		read_range(&query, past_now(&catalog, false));
	if (catalog_load(&catalog, options->socket, &error) == 0)
		query.report.set = catalog_find_recorded(&catalog, argv[optind], &error);
	if (!query.report.set)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (options->file)
		read_range(&query, past_now(&catalog, true));
	return run(&query);
}
