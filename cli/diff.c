#include <sys/param.h>

#include "base/clock.h"
#include "diff/print.h"
#include "remote/past.h"
#include "verbs.h"
#include "when.h"

#define DEFAULT_WINDOW (10 * USEC_PER_MINUTE)
#define WINDOW_DAYS_MAX 3650
/* A window is cut into at most so many steps, and at least about half as many. */
#define STEPS 24
/* Whole hours, and longer than any window. */
#define WHOLE_STEP (1000000 * USEC_PER_DAY)

enum {
	OPTION_AROUND = 1,
	OPTION_WINDOW,
	OPTION_ROW,
	OPTION_ALL
};

static const struct syntax syntax = {
	.usage = "SET --around T [--window D] [OPTION...]",
	.help = "Compare each row's rates and metrics before and after a time, such as that of a\n"
	        "deploy. The largest change comes first, and ordinary variation last.\n"
	        "\n"
	        "  --around T        the time, such as 03:12, \"yesterday 14:00\" or 20min\n"
	        "  --window D        how much to take on each side; default up to 10min\n"
	        "  -e, --event GLOB  only these events and metrics; may be repeated\n"
	        "  --row GLOB        only the rows with this name or key; may be repeated\n"
	        "  --all             show every line, as --json and --csv do\n",
	.shorts = "e:",
	.longs = (const struct option[]){ { "around", required_argument, NULL, OPTION_AROUND },
	                                  { "window", required_argument, NULL, OPTION_WINDOW },
	                                  { "event", required_argument, NULL, 'e' },
	                                  { "row", required_argument, NULL, OPTION_ROW },
	                                  { "all", no_argument, NULL, OPTION_ALL },
	                                  { 0 } },
	.min_arguments = 1,
	.max_arguments = 1,
};

struct diff {
	const struct options *options;
	const struct catalog_set *set;
	uint64_t now_usec, around_usec, window_usec;
	/* `around_usec` as it was asked for, before any step of the clock was added. */
	uint64_t asked_usec;
	struct globs names, rows;
	bool all;
	struct comparison comparison;

	/* What is being fetched. */
	enum side side;
	bool whole;
	/* The length of a summary that was left out, because it spans the time. */
	uint64_t spanning_usec;
};

static void diff_clear(struct diff *diff)
{
	comparison_clear(&diff->comparison);
}

/* A tick goes by its end. A summary that reaches further across the time is of neither side. */
static bool spans_time(const struct diff *diff, const struct counterd_sample *sample)
{
	uint64_t end = comparison_time(&diff->comparison, sample);
	uint64_t start = end - MIN(end, counterd_sample_duration_usec(sample));

	if (diff->side == SIDE_BEFORE)
		return end > diff->around_usec;
	return counterd_sample_first_seq(sample) < counterd_sample_seq(sample) &&
	       start + 2 * diff->set->interval_usec < diff->around_usec;
}

static int take(void *userdata, const struct catalog_set *set, const struct counterd_reply *reply,
                struct error *error)
{
	const struct counterd_sample *sample = counterd_reply_sample(reply);
	struct diff *diff = userdata;
	int r = 0;

	if (sample && diff->whole)
		r = comparison_add_whole(&diff->comparison, diff->side, set, sample);
	else if (sample && spans_time(diff, sample))
		diff->spanning_usec = counterd_sample_duration_usec(sample);
	else if (sample)
		r = comparison_add_step(&diff->comparison, diff->side, set, sample);
	if (r == -E2BIG)
		return error_set(error, r,
		                 "that is more than %d lines; ask for fewer with --row or --event",
		                 COMPARISON_CELLS_MAX);
	return r < 0 ? error_no_memory(error) : 0;
}

static int explain_empty(const struct diff *diff, const struct past_range *range,
                         struct error *error)
{
	const struct catalog_kept *kept = &diff->set->kept;
	struct error why;

	if (diff->spanning_usec > 0)
		return error_set(error, -ENODATA,
		                 "only summaries of %s are left of that time; try --window %s",
		                 human_duration(diff->spanning_usec).text,
		                 diff->spanning_usec > 2 * USEC_PER_MINUTE ? "12h" : "15min");
	past_explain_empty(diff->set, range, diff->now_usec, &why);
	if (!catalog_set_has_history(diff->set))
		return error_set(error, -ENODATA, "%s", why.message);
	return error_set(
	        error, -ENODATA, "%s %s: %s%s", diff->side == SIDE_BEFORE ? "before" : "after",
	        human_date(diff->asked_usec).text, why.message,
	        kept->since_usec < range->since_usec && range->until_usec < kept->until_usec
	                ? "; try a longer --window"
	                : "");
}

static int fetch_side(struct diff *diff, enum side side, struct error *error)
{
	struct comparison *comparison = &diff->comparison;
	const struct window *window = &comparison->windows[side];
	uint64_t around = diff->around_usec, length = diff->window_usec;
	uint64_t since = side == SIDE_BEFORE ? around - MIN(around, length) : around;
	struct past_query query = {
		.socket = diff->options->socket,
		.set = diff->set,
		.range = { since + 1, side == SIDE_BEFORE ? around : around + length,
		           comparison->as_recorded },
		.step_usec = comparison->step_usec > diff->set->interval_usec
		                     ? comparison->step_usec
		                     : 0,
	};
	int r;

	diff->side = side;
	diff->whole = false;
	diff->spanning_usec = 0;
	query.summaries = query.step_usec > 0;
	r = past_fetch(&query, take, diff, error);
	if (r == 0 && window->n_steps == 0) {
		query.range.since_usec = since;
		return explain_empty(diff, &query.range, error);
	}
	if (r < 0 || !comparison_needs_whole(comparison))
		return r;

	/* The same ticks again. The start of the first is only near the end of the one before. */
	diff->whole = true;
	if (diff->spanning_usec > 0 && side == SIDE_AFTER)
		query.range.since_usec = window->since_usec + diff->set->interval_usec / 2;
	query.range.until_usec = window->until_usec;
	query.step_usec = WHOLE_STEP;
	query.summaries = true;
	return past_fetch(&query, take, diff, error);
}

static int take_clock(void *userdata, UNUSED const struct catalog_set *set,
                      const struct counterd_reply *reply, UNUSED struct error *error)
{
	const struct counterd_sample *sample = counterd_reply_sample(reply);
	struct diff *diff = userdata;

	if (!sample)
		return 0;
	diff->around_usec += (uint64_t)counterd_sample_clock_step_usec(sample);
	diff->comparison.as_recorded = false;
	return 1;
}

/*
 * Turns a reading of the clock into the first moment that had it. On a clock that was set, the
 * windows would else mix two stretches, or end at the step. A time in a gap stays as it is.
 */
static int find_moment(struct diff *diff, struct error *error)
{
	uint64_t around = diff->around_usec;
	struct past_query query = { diff->options->socket,
		                    diff->set,
		                    { around, around + 2 * diff->set->interval_usec, true } };

	if (!diff->comparison.as_recorded || !catalog_set_has_history(diff->set))
		return 0;
	return past_fetch(&query, take_clock, diff, error);
}

/* Equal sides, as far as there are samples on both. */
static uint64_t default_window(const struct diff *diff)
{
	const struct catalog_kept *kept = &diff->set->kept;
	uint64_t window = MAX(DEFAULT_WINDOW, STEPS * diff->set->interval_usec);
	uint64_t around = diff->around_usec;

	if (kept->since_usec < around && around < kept->until_usec)
		window = MIN(window, MIN(around - kept->since_usec, kept->until_usec - around));
	return MAX(window, 2 * VARIATION_STEPS_MIN * diff->set->interval_usec);
}

static uint64_t choose_step(const struct diff *diff)
{
	const struct catalog_set *set = diff->set;
	uint64_t around = diff->around_usec, window = diff->window_usec;
	uint64_t step = MAX(past_step(set, window, STEPS), set->interval_usec);
	uint64_t since = MAX(around - MIN(around, window), set->kept.since_usec);

	/* Where ticks have gone on one side, the steps of the other must be as long. */
	if (since < (set->kept.ticks_since_usec ?: UINT64_MAX))
		step = MAX(step, USEC_PER_MINUTE);
	return step;
}

static int run(struct diff *diff)
{
	struct comparison *comparison = &diff->comparison;
	struct diff_report report = { diff->set, comparison, .all = diff->all };
	AUTO_FREE struct difference *differences = NULL;
	struct error error;

	if (find_moment(diff, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	diff->window_usec = diff->window_usec ?: default_window(diff);
	comparison->step_usec = choose_step(diff);
	comparison->names = &diff->names;
	comparison->rows = &diff->rows;
	if (fetch_side(diff, SIDE_BEFORE, &error) < 0 || fetch_side(diff, SIDE_AFTER, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (comparison->n_quantities == 0)
		return complain(EXIT_FAILURE,
		                "\"%s\" had no event or metric that matches --event in that time",
		                diff->set->name);
	if (!comparison->subjects)
		return complain(EXIT_FAILURE, "\"%s\" had no row%s in that time", diff->set->name,
		                diff->rows.count > 0 ? " that matches --row" : "");
	if (differences_of(comparison, &differences, &report.n_differences) < 0)
		return complain_no_memory();
	report.differences = differences;
	return diff_print(&report, diff->options->format) < 0 ? complain_no_memory() : EXIT_SUCCESS;
}

static uint64_t read_window(void)
{
	uint64_t window = options_duration("--window");

	if (window > WINDOW_DAYS_MAX * USEC_PER_DAY)
		exit(complain(EXIT_USAGE, "--window may be at most %dd", WINDOW_DAYS_MAX));
	return window;
}

int verb_diff(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(diff) diff = { .options = options };
	AUTO_CLEAR(catalog) catalog = { 0 };
	const char *around = NULL;
	struct present now;
	struct error error;
	struct when when;
	int option;

	while ((option = options_next(options, &syntax, argc, argv)) >= 0) {
		if (option == OPTION_AROUND)
			around = optarg;
		else if (option == OPTION_WINDOW)
			diff.window_usec = read_window();
		else if (option == 'e')
			globs_add(&diff.names, "--event");
		else if (option == OPTION_ROW)
			globs_add(&diff.rows, "--row");
		else
			diff.all = true;
	}
	if (!around)
		return complain(EXIT_USAGE, "diff needs the time to compare around, such as "
		                            "--around 03:12 or --around \"20min ago\"");
	/* A mistake is told before the daemon is asked, but only a file knows its "now". */
	if (!options->file && when_parse(around, past_now(&catalog, false), &when, &error) < 0)
		return complain(EXIT_USAGE, "--around: %s", error.message);
	if (catalog_load(&catalog, options->socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	diff.set = catalog_find_recorded(&catalog, argv[optind], &error);
	if (!diff.set)
		return complain(EXIT_FAILURE, "%s", error.message);

	now = past_now(&catalog, options->file);
	diff.now_usec = now.usec;
	if (when_parse(around, now, &when, &error) < 0)
		return complain(EXIT_USAGE, "--around: %s", error.message);
	diff.asked_usec = diff.around_usec = when.usec;
	diff.comparison.as_recorded = when.absolute;
	return run(&diff);
}
