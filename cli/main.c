#include <string.h>

#include "advice.h"
#include "base/suggest.h"
#include "client/counterd.h"
#include "file/source.h"
#include "verbs.h"
#include "zone.h"

static const struct verb {
	const char *name;
	verb_fn *run;
	bool takes_file;
	bool shows_times;
} verbs[] = {
	{ "list", verb_list, .takes_file = true, .shows_times = true },
	{ "status", verb_status },
	{ "read", verb_read },
	{ "watch", verb_watch, .shows_times = true },
	{ "history", verb_history, .takes_file = true, .shows_times = true },
	{ "top", verb_top, .takes_file = true, .shows_times = true },
	{ "alerts", verb_alerts, .takes_file = true, .shows_times = true },
	{ "diff", verb_diff, .takes_file = true, .shows_times = true },
	{ "save", verb_save, .takes_file = true, .shows_times = true },
	{ "enable", verb_enable },
	{ "disable", verb_disable },
	{ "reload", verb_reload },
	{ "pause", verb_pause },
	{ "check", verb_check },
	{ "events", verb_events },
	{ "explain", verb_explain },
	{ "doctor", verb_doctor },
	{ "stat", verb_stat },
};

static const struct syntax syntax = {
	.usage = "[OPTION...] VERB [ARGUMENT...]",
	.help = "Look at the daemon's counters:\n"
	        "  list [SET]        the sets, or the events of one\n"
	        "  read SET          the totals now\n"
	        "  watch SET         each sample as it comes\n"
	        "  history SET       what happened: peaks, sparklines and plots\n"
	        "  diff SET          what changed around a time, such as that of a deploy\n"
	        "  top [SET]         a live screen\n"
	        "  alerts [SET]      the alerts that are firing, or that fired\n"
	        "  save FILE         write history to a file, for --file to read anywhere\n"
	        "  status            the daemon's own cost, limits and clients\n"
	        "\n"
	        "Control it:\n"
	        "  enable SET        start a set's counters\n"
	        "  disable SET       stop them, and keep the totals\n"
	        "  reload            read the config again\n"
	        "  pause -- COMMAND  release the hardware counters while COMMAND runs\n"
	        "\n"
	        "Without a daemon:\n"
	        "  check [FILE]      validate a config, and show what it will take\n"
	        "  events [PATTERN]  the events that this machine knows\n"
	        "  explain EVENTS    how events are encoded for the kernel\n"
	        "  doctor            what this machine and user allow, and how to fix the rest\n"
	        "  stat -e EVENTS    count a command, a process or the machine, like perf stat\n"
	        "\n"
	        "counterctl VERB --help describes one verb.\n",
	.shorts = "+",
	.max_arguments = -1,
};

static int run_verb(struct options *options, int argc, char **argv)
{
	struct suggestion suggestion = { .word = argv[0] };
	const char *advice = advice_for_verb(argv[0]);

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
		if (strcmp(verbs[i].name, argv[0]) == 0) {
			options->verb = verbs[i].name;
			options->verb_takes_file = verbs[i].takes_file;
			optind = 0;
			if (verbs[i].shows_times && zone_local_is_unknown())
				complain(0,
				         "TZ=%.64s is not a known time zone, so times are in UTC",
				         getenv("TZ"));
			return verbs[i].run(options, argc, argv);
		}
		suggestion_offer(&suggestion, verbs[i].name);
	}
	if (advice)
		return complain(EXIT_USAGE, "unknown verb \"%s\"; %s", argv[0], advice);
	return complain(EXIT_USAGE, "unknown verb \"%.64s\"%s", argv[0],
	                *suggestion.hint ? suggestion.hint : "; counterctl --help lists them");
}

int main(int argc, char **argv)
{
	struct options options = { .socket = counterd_default_socket() };
	char help[] = "--help";
	int status;

	output_init();
	options_next(&options, &syntax, argc, argv);
	if (optind == argc)
		return complain(EXIT_USAGE,
		                "a verb is missing; try counterctl list, counterctl top "
		                "or counterctl --help");
	if (strcmp(argv[optind], "help") == 0) {
		char *asked[] = { argv[optind + 1] ?: argv[0], help, NULL };

		if (argv[optind + 1])
			return run_verb(&options, 2, asked);
		optind = 0;
		options_next(&options, &syntax, 2, asked);
	}
	status = output_finish(run_verb(&options, argc - optind, argv + optind));
	file_source_close();
	return status;
}
