/* The verbs enable and disable. */
#include "remote/remote.h"
#include "verbs.h"

static int run(struct options *options, int argc, char **argv, const char *method, const char *help)
{
	struct syntax syntax = { "SET", help, .min_arguments = 1, .max_arguments = 1 };
	struct error error;

	options_next(options, &syntax, argc, argv);
	if (remote_call(options->socket, method, argv[optind], NULL, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	return EXIT_SUCCESS;
}

int verb_enable(struct options *options, int argc, char **argv)
{
	return run(options, argc, argv, "io.counterd.Enable",
	           "Start a set's counters. Needs root or the daemon's own user.\n");
}

int verb_disable(struct options *options, int argc, char **argv)
{
	return run(options, argc, argv, "io.counterd.Disable",
	           "Stop a set's counters, and keep its totals. Needs root or the daemon's own "
	           "user.\n");
}
