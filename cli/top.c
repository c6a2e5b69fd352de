#include "top/top.h"

#include "base/clock.h"
#include "build-config.h"
#include "verbs.h"

static const struct syntax syntax = {
	.usage = "[SET] [--interval D]",
	.help = "Show a set's rows live, with rates, metrics, sparklines and alerts. Without SET,\n"
	        "begin with one by cgroup, else by process, else by CPU. Press ? for the keys.\n"
	        "\n"
	        "  -i, --interval D  merge ticks into samples of at least D; default 1s\n",
	.shorts = "i:",
	.longs = (const struct option[]){ { "interval", required_argument, NULL, 'i' }, { 0 } },
	.max_arguments = 1,
};

#if HAVE_NCURSES
static int run(const char *socket, const char *set, uint64_t interval_usec)
{
	AUTO_CLEAR(top) top = { .socket = socket, .interval_usec = interval_usec };
	struct error error;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return complain(EXIT_FAILURE, "top needs a terminal; use counterctl watch");
	if (top_start(&top, set, &error) < 0 || top_run(&top, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	return EXIT_SUCCESS;
}
#else
static int run(const char *socket UNUSED, const char *set UNUSED, uint64_t interval_usec UNUSED)
{
	return complain(EXIT_FAILURE,
	                "this counterctl was built without ncursesw, which top needs; "
	                "use counterctl watch, or rebuild with -Dncurses=enabled");
}
#endif

int verb_top(struct options *options, int argc, char **argv)
{
	uint64_t interval_usec = USEC_PER_SEC;

	while (options_next(options, &syntax, argc, argv) >= 0)
		interval_usec = options_duration("--interval");
	if (options->format != FORMAT_TABLE)
		return complain(EXIT_USAGE, "top has no --json or --csv; use counterctl watch");
	return run(options->socket, argv[optind], interval_usec);
}
