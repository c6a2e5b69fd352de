/* What the command line of `counterctl stat` asks for, and the set that follows from it. */
#pragma once

#include "config/set_builder.h"
#include "options.h"

/* Start from { 0 }. */
struct stat_request {
	/*
	 * The events that were asked for, then one more: a task-clock that is never shown. It tells
	 * for how long the targets were there to be counted.
	 */
	struct set_builder builder;
	/* NULL if there is none. */
	char **command;
	/* The command is the target, and not just the measure of how long to count. */
	bool counts_command;

	/* 0 for one report at the end. */
	uint64_t interval_usec;
	uint64_t interval_count;
	const char *separator;
	const char *output;
	bool append;
	enum format format;
};

/* Returns an exit status, and has complained if it is not 0. */
int stat_request_parse(struct stat_request *request, struct options *options, int argc,
                       char **argv);
void stat_request_clear(struct stat_request *request);

/* Likewise. `command` is the pid of the waiting command, if there is one. */
int stat_request_finish(struct stat_request *request, pid_t command, struct set_config **ret);
