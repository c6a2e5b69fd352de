#include "top/top.h"

#include "base/clock.h"
#include "build-config.h"
#include "remote/question.h"
#include "verbs.h"

enum {
	OPTION_AT = 256,
};

static const struct syntax syntax = {
	.usage = "[SET] [--at T] [-e EVENTS] [--unit UNITS] [OPTION...]",
	.help = "Show a set's rows live, with rates, metrics, sparklines and alerts. Enter goes\n"
	        "from a row to its processes and their threads. T and t step through history,\n"
	        "and j jumps; ? shows all the keys. Without SET, begin with one by cgroup, else\n"
	        "by process, else by CPU.\n"
	        "\n"
	        "  --at T                begin in the past: 03:12, yesterday, -2h, 2026-12-29\n"
	        "  -i, --interval D      a sample covers at least D; default 1s\n" QUESTION_HELP,
	.shorts = "i:" QUESTION_SHORTS,
	.longs = (const struct option[]){ { "at", required_argument, NULL, OPTION_AT },
	                                  { "interval", required_argument, NULL, 'i' },
	                                  QUESTION_LONGS,
	                                  { 0 } },
	.max_arguments = 1,
};

#if HAVE_NCURSES
static int run(const struct options *options, const char *set, const char *at,
               uint64_t interval_usec, struct question *question)
{
	const char *socket = options->socket;
	AUTO_CLEAR(top) top = { socket, interval_usec ?: USEC_PER_SEC, options->file != NULL };
	struct error error;
	int r;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return complain(EXIT_FAILURE, "top needs a terminal; use counterctl watch");
	if (catalog_load(&top.catalog, socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (question->asked) {
		r = question_plan(question, set, interval_usec, &top.catalog, socket,
		                  &top.question);
		if (r != 0)
			return r;
		top.question_title = question->title.data;
	}
	r = top_start(&top, set, at, &error) ?: top_run(&top, &error);
	if (r < 0)
		return complain(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", error.message);
	return EXIT_SUCCESS;
}
#else
static int run(const struct options *options UNUSED, const char *set UNUSED, const char *at UNUSED,
               uint64_t interval_usec UNUSED, struct question *question UNUSED)
{
	return complain(EXIT_FAILURE,
	                "this counterctl was built without ncursesw, which top needs; "
	                "use counterctl watch, or rebuild with -Dncurses=enabled");
}
#endif

int verb_top(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(question) question = { "process", USEC_PER_SEC };
	uint64_t interval_usec = 0;
	const char *at = NULL;
	int option, status = 0;

	while (status == 0 && (option = options_next(options, &syntax, argc, argv)) >= 0) {
		if (option == 'i')
			interval_usec = options_duration("--interval");
		else if (option == OPTION_AT)
			at = optarg;
		else
			status = question_take_flag(&question, option);
	}
	if (status != 0)
		return status;
	if (question.asked)
		options_need_daemon(options, "choosing events or targets");
	if (question.asked && at)
		return complain(EXIT_USAGE,
		                "--at shows what a set has recorded, so it cannot go with "
		                "choosing events or targets");
	if (options->format != FORMAT_TABLE)
		return complain(EXIT_USAGE, "top has no --json or --csv; use counterctl watch");
	return run(options, argv[optind], at, interval_usec, &question);
}
