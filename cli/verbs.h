/* The verbs of counterctl, one file each. */
#pragma once

#include "base/cleanup.h"

#define EXIT_USAGE 2

enum format {
	FORMAT_TABLE,
	FORMAT_JSON,
	FORMAT_CSV,
};

/* The options that came before the verb. --socket, --json and --csv may also follow it. */
struct options {
	const char *socket;
	enum format format;
};

/* argv[0] is the verb, and getopt is reset. Returns the exit status. */
typedef int verb_fn(struct options *options, int argc, char **argv);

/* Prints "counterctl: MESSAGE" as one printable line on standard error, and returns status. */
int complain(int status, const char *format, ...) PRINTF(2, 3);

__attribute__((weak)) verb_fn verb_list, verb_status, verb_read, verb_watch, verb_history, verb_top,
        verb_alerts, verb_enable, verb_disable, verb_reload, verb_pause, verb_check, verb_events,
        verb_explain, verb_doctor, verb_stat;
