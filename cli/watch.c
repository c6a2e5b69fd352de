#include <inttypes.h>

#include "remote/follow.h"
#include "remote/question.h"
#include "verbs.h"
#include "view/export.h"
#include "view/parts.h"
#include "view/rates.h"

#define DEFAULT_PARTS 5
#define OPTION_PARTS 1

static const struct syntax syntax = {
	.usage = "SET | -e EVENTS | --unit UNITS [OPTION...]",
	.help = "Print each sample of a set as it comes. If the daemon restarts, wait for it and\n"
	        "go on, with what was missed taken from the set's history.\n"
	        "\n"
	        "  -n, --count N         stop after N samples\n"
	        "  -i, --interval D      merge ticks into samples of at least D, such as 5s\n"
	        "  --parts N             the N largest parts of an event with key=; default "
	        "5\n" QUESTION_HELP,
	.shorts = "n:i:" QUESTION_SHORTS,
	.longs = (const struct option[]){ { "count", required_argument, NULL, 'n' },
	                                  { "interval", required_argument, NULL, 'i' },
	                                  { "parts", required_argument, NULL, OPTION_PARTS },
	                                  QUESTION_LONGS,
	                                  { 0 } },
	.max_arguments = 1,
};

struct watch {
	enum format format;
	struct follow follow;
	struct opening opening;
	struct catalog catalog;
	const struct catalog_set *set;
	struct rates rates;
	size_t max_parts;
	bool started;
};

static void watch_clear(struct watch *watch)
{
	follow_clear(&watch->follow);
	opening_clear(&watch->opening);
	catalog_clear(&watch->catalog);
	rates_clear(&watch->rates);
}

/* A daemon that has just gone again, or dropped the set, leaves us the description we had. */
static void describe_again(struct watch *watch)
{
	AUTO_CLEAR(catalog) fresh = { 0 };
	const struct catalog_set *set =
	        catalog_load_set(&fresh, watch->follow.stream.socket, watch->follow.set, NULL);

	rates_clear(&watch->rates);
	if (!set)
		return;
	catalog_clear(&watch->catalog);
	watch->catalog = TAKE(fresh, (struct catalog){ 0 });
	watch->set = set;
	if (watch->started)
		rates_explain(set);
}

static void tell_news(struct watch *watch, const struct counterd_reply *reply)
{
	const struct follow_news *news = &watch->follow.news;
	uint64_t skipped = counterd_reply_skipped(reply);

	if (news->back)
		complain(0, "the daemon is back");
	if (news->new_epoch)
		complain(0, "totals start again from 0");
	else if (news->new_layout && watch->started)
		complain(0, "a reload has changed the set");
	if (skipped > 0)
		complain(0, "ticks skipped, since the output was not read in time: %" PRIu64,
		         skipped);
	else if (news->missed_ticks > 0)
		complain(0, "ticks missed, and not in the set's history: %" PRIu64,
		         news->missed_ticks);
	if (watch->follow.opening)
		watch->set = opening_set(&watch->opening);
	if (news->new_layout && watch->follow.opening) {
		rates_clear(&watch->rates);
		rates_explain(watch->set);
	} else if (news->new_layout) {
		describe_again(watch);
	}
	watch->started = true;
}

static int run(struct watch *watch, uint64_t count)
{
	while (count > 0 && output_flush()) {
		AUTO(counterd_reply) reply = NULL;
		struct error error;
		int r = follow_next(&watch->follow, &reply, &error);

		/* A question that meets a limit is refused, and does not queue. */
		if (r < 0 || (r == STREAM_LOST && !watch->set))
			return complain(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s",
			                error.message);
		if (r == STREAM_LOST)
			complain(0, "%s", error.message);
		if (r != STREAM_REPLY) {
			stream_wait(&watch->follow.stream);
			continue;
		}
		tell_news(watch, reply);
		r = watch->format == FORMAT_TABLE
		            ? rates_print(&watch->rates, watch->set, counterd_reply_sample(reply),
		                          watch->max_parts)
		            : export_sample(watch->format, reply);
		if (r < 0)
			return complain_no_memory();
		count--;
	}
	return watch->set && catalog_set_has_failed(watch->set) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int choose_set(struct watch *watch, const char *name, struct question *question)
{
	struct follow *follow = &watch->follow;
	struct error error;

	if (!name && !question->asked)
		return complain(EXIT_USAGE, OPTIONS_NO_SET "; usage: counterctl watch %s",
		                syntax.usage);
	if (catalog_load(&watch->catalog, follow->stream.socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	follow->stream.answered = true;
	if (question->asked) {
		follow->opening = &watch->opening;
		return question_plan(question, name, follow->interval_usec, &watch->catalog,
		                     follow->stream.socket, &watch->opening);
	}
	follow->set = name;
	watch->set = catalog_find(&watch->catalog, name, &error);
	if (!watch->set)
		return complain(EXIT_FAILURE, "%s", error.message);
	rates_explain(watch->set);
	return 0;
}

int verb_watch(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(watch) watch = { .max_parts = DEFAULT_PARTS };
	AUTO_CLEAR(question) question = { 0 };
	uint64_t count = UINT64_MAX;
	int option, status = 0;

	while (status == 0 && (option = options_next(options, &syntax, argc, argv)) >= 0) {
		if (option == 'n')
			count = options_number("--count", 1, INT64_MAX);
		else if (option == OPTION_PARTS)
			watch.max_parts = options_number("--parts", 0, PARTS_LIMIT);
		else if (option == 'i')
			watch.follow.interval_usec = options_duration("--interval");
		else
			status = question_take_flag(&question, option);
	}
	/* Whoever names a count or an interval means whole intervals. */
	watch.opening.hurried = count == UINT64_MAX && watch.follow.interval_usec == 0;
	watch.format = options->format;
	watch.follow.stream.socket = options->socket;
	status = status ?: choose_set(&watch, argv[optind], &question);
	if (status != 0)
		return status;
	export_begin(options->format);
	return run(&watch, count);
}
