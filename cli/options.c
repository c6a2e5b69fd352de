#include "options.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "advice.h"
#include "base/duration.h"
#include "base/number.h"
#include "base/suggest.h"
#include "build-config.h"
#include "file/source.h"
#include "output/output.h"

enum {
	OPTION_SOCKET = 1000,
	OPTION_FILE,
	OPTION_JSON,
	OPTION_CSV,
	OPTION_HELP,
	OPTION_VERSION,
};

static const struct option common[] = {
	{ "socket", required_argument, NULL, OPTION_SOCKET },
	{ "file", required_argument, NULL, OPTION_FILE },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "csv", no_argument, NULL, OPTION_CSV },
	{ "help", no_argument, NULL, OPTION_HELP },
	{ "version", no_argument, NULL, OPTION_VERSION },
	{ 0 },
};

static const char common_help[] =
        "Common options:\n"
        "  --json         one JSON object a line\n"
        "  --csv          comma-separated values, with a header\n"
        "  --socket PATH  the daemon's socket; default $COUNTERD_SOCKET, then\n"
        "                 " DEFAULT_SOCKET "\n";

static const char file_help[] =
        "  --file FILE    read a history that counterctl save wrote, and ask no daemon\n";

static const char last_help[] = "  -h, --help     this text\n"
                                "  --version      the version\n";

static _Noreturn void show_help(const struct options *options, const struct syntax *syntax)
{
	printf("usage: counterctl %s%s%s\n\n%s\n%s%s%s", options->verb ?: "",
	       options->verb && *syntax->usage ? " " : "", syntax->usage, syntax->help, common_help,
	       !options->verb || options->verb_takes_file ? file_help : "", last_help);
	exit(output_finish(EXIT_SUCCESS));
}

static _Noreturn void refuse(const struct options *options, const struct error *error)
{
	exit(complain(EXIT_USAGE, "%s (see counterctl %s%s--help)", error->message,
	              options->verb ?: "", options->verb ? " " : ""));
}

/* Without the dashes, which would make any two short names look alike. */
static void suggest_option(const struct option *longs, const char *word, struct error *error)
{
	struct suggestion suggestion = { .word = word + strlen("--") };
	const char *nearest = NULL;

	for (; longs->name; longs++) {
		/* getopt takes a prefix unless it has several. */
		if (strncmp(longs->name, suggestion.word, strlen(suggestion.word)) == 0) {
			error_format(error, "%s begins several options; write it out", word);
			return;
		}
		if (strncmp(word, "--no-", 5) == 0 && strcmp(word + 5, longs->name) == 0) {
			error_format(error, "there is no %s; just leave out --%s", word,
			             longs->name);
			return;
		}
		if (suggestion_offer(&suggestion, longs->name))
			nearest = longs->name;
	}
	if (nearest)
		error_format(error, "unknown option %s; did you mean \"--%s\"?", word, nearest);
	else
		error_format(error, "unknown option %s", word);
}

static void describe_unknown(const struct options *options, const struct option *longs,
                             const char *typed, struct error *error)
{
	/* Within a cluster such as -az, `typed` is still the argument before it. */
	bool is_long = optopt == 0 || (strncmp(typed, "--", 2) == 0 && strchr(typed, '='));
	const char *advice;
	char word[64];

	if (is_long)
		snprintf(word, sizeof(word), "%.*s", (int)strcspn(typed, "="), typed);
	else
		snprintf(word, sizeof(word), "-%c", optopt);
	advice = advice_for_flag(options->verb ?: "", word);
	if (is_long && optopt > 0)
		error_format(error, "%s takes no value", word);
	else if (advice)
		error_format(error, "%s has no %s; %s", options->verb, word, advice);
	else if (is_long)
		suggest_option(longs, word, error);
	else
		error_format(error, "unknown option %s", word);
}

static void choose_format(struct options *options, enum format format)
{
	if (options->format != FORMAT_TABLE && options->format != format)
		exit(complain(EXIT_USAGE, "choose one of --json and --csv"));
	options->format = format;
}

static void check_arguments(const struct options *options, const struct syntax *syntax, int count,
                            char **arguments)
{
	struct error error;

	if (count < syntax->min_arguments && strncmp(syntax->usage, "SET", strlen("SET")) == 0)
		error_format(&error, OPTIONS_NO_SET);
	else if (count < syntax->min_arguments)
		error_format(&error, "an argument is missing");
	else if (syntax->max_arguments >= 0 && count > syntax->max_arguments)
		error_format(&error, "unexpected argument \"%.64s\"",
		             arguments[syntax->max_arguments]);
	else
		return;
	exit(complain(EXIT_USAGE, "%s; usage: counterctl %s%s%s", error.message, options->verb,
	              *syntax->usage ? " " : "", syntax->usage));
}

static void check_file(struct options *options)
{
	if (!options->file)
		return;
	if (options->socket_given)
		exit(complain(EXIT_USAGE, "choose one of --file and --socket"));
	if (!*options->file)
		exit(complain(EXIT_USAGE, "--file needs the name of a file"));
	if (!options->verb_takes_file)
		exit(complain(EXIT_USAGE,
		              "%s does not work with --file; list, history, top, alerts, diff and "
		              "save do",
		              options->verb));
	options->socket = options->file;
	file_source_choose(options->file);
}

void options_need_daemon(const struct options *options, const char *what)
{
	if (options->file)
		exit(complain(EXIT_USAGE,
		              "%s needs a running daemon, so it does not work with --file", what));
}

static size_t count_longs(const struct syntax *syntax)
{
	size_t count = 0;

	while (syntax->longs && syntax->longs[count].name)
		count++;
	return count;
}

int options_next(struct options *options, const struct syntax *syntax, int argc, char **argv)
{
	const char *own = syntax->shorts ?: "";
	size_t n_longs = count_longs(syntax);
	struct option longs[n_longs + ARRAY_SIZE(common)];
	bool stop = *own == '+';
	struct error error;
	char shorts[128];

	for (size_t i = 0; i < n_longs; i++)
		longs[i] = syntax->longs[i];
	memcpy(longs + n_longs, common, sizeof(common));
	snprintf(shorts, sizeof(shorts), "%s:h%s", stop ? "+" : "", own + stop);

	for (;;) {
		int option = getopt_long(argc, argv, shorts, longs, NULL);

		switch (option) {
		case OPTION_SOCKET:
			options->socket = optarg;
			options->socket_given = true;
			break;
		case OPTION_FILE:
			options->file = optarg;
			break;
		case OPTION_JSON:
			choose_format(options, FORMAT_JSON);
			break;
		case OPTION_CSV:
			choose_format(options, FORMAT_CSV);
			break;
		case 'h':
		case OPTION_HELP:
			show_help(options, syntax);
		case OPTION_VERSION:
			puts("counterctl " COUNTERD_VERSION);
			exit(output_finish(EXIT_SUCCESS));
		case ':':
			error_format(&error, "%.64s needs a value", argv[optind - 1]);
			refuse(options, &error);
		case '?':
			describe_unknown(options, longs, argv[optind - 1], &error);
			refuse(options, &error);
		case -1:
			if (options->verb)
				check_file(options);
			check_arguments(options, syntax, argc - optind, argv + optind);
			return -1;
		default:
			return option;
		}
	}
}

uint64_t options_number(const char *name, uint64_t min, uint64_t max)
{
	uint64_t value;

	if (number_parse(optarg, 10, &value) < 0 || value < min || value > max)
		exit(complain(EXIT_USAGE,
		              "%s takes a whole number from %" PRIu64 " to %" PRIu64
		              ", not \"%.64s\"",
		              name, min, max, optarg));
	return value;
}

uint64_t options_duration(const char *name)
{
	struct error error;
	uint64_t usec;

	if (duration_parse(optarg, &usec, &error) < 0)
		exit(complain(EXIT_USAGE, "%s: %s", name, error.message));
	if (usec == 0)
		exit(complain(EXIT_USAGE, "%s must be longer than 0", name));
	return usec;
}

const char *options_directory(const char *name)
{
	struct stat status;

	if (stat(optarg, &status) < 0 || !S_ISDIR(status.st_mode))
		exit(complain(EXIT_USAGE, "%s: %s is not a directory", name, optarg));
	return optarg;
}
