/* The verbs of counterctl, one file each. */
#pragma once

#include "options.h"
#include "output/output.h"

/* argv[0] is the verb, and getopt is reset. Returns the exit status. */
typedef int verb_fn(struct options *options, int argc, char **argv);

verb_fn verb_list, verb_status, verb_read, verb_watch, verb_history, verb_diff, verb_top,
        verb_alerts, verb_enable, verb_disable, verb_reload, verb_pause, verb_check, verb_events,
        verb_explain, verb_doctor, verb_stat, verb_save;
