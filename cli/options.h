/* The command line, as every verb reads it. Wrong usage and --help end the process here. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>

#define EXIT_USAGE 2
#define OPTIONS_NO_SET "name one of the sets that counterctl list shows"

enum format {
	FORMAT_TABLE,
	FORMAT_JSON,
	FORMAT_CSV,
};

/* What may stand before the verb or after it. */
struct options {
	/* Whom to ask through remote.h: the daemon's socket or, with --file, that file. */
	const char *socket;
	bool socket_given;
	/* The saved history that stands in for the daemon, or NULL. */
	const char *file;
	enum format format;
	/* NULL until it is known. */
	const char *verb;
	bool verb_takes_file;
};

struct syntax {
	/* What follows the verb: "SET [--count N]". */
	const char *usage;
	/* What the verb does, then its own options, in lines of at most 80 columns. */
	const char *help;
	/* As for getopt_long(), or NULL. A leading + stops at the first argument. */
	const char *shorts;
	/* With values from 1 to 999. */
	const struct option *longs;
	/* How many arguments follow the options. A negative maximum is no limit. */
	int min_arguments;
	int max_arguments;
};

/*
 * Returns the verb's next option, with its value in optarg, or -1 with the arguments at
 * argv + optind. It deals with --socket, --file, --json, --csv, --help and --version itself.
 */
int options_next(struct options *options, const struct syntax *syntax, int argc, char **argv);

/* Ends the process if there is a --file. `what` is like "--follow". Call it after the last option.
 */
void options_need_daemon(const struct options *options, const char *what);

/* optarg as a number from min to max, or as a duration above 0. `name` is like "--count". */
uint64_t options_number(const char *name, uint64_t min, uint64_t max);
uint64_t options_duration(const char *name);

/* optarg, which must be a directory. */
const char *options_directory(const char *name);
