/* One run: open the sets, release the command, and count until something ends it. */
#pragma once

#include "command.h"
#include "stat/notes.h"
#include "stat/report.h"

/* What outlasts a run. */
struct stat_session {
	struct stat_request request;
	struct stat_sets sets;
	struct command command;
	/* Signals are blocked throughout, and read from this. */
	int signal_fd;
	struct stat_report report;
	struct stat_notes notes;
	/* A signal has asked for the end. */
	bool interrupted;
	/* That of the first command that failed, or 0. */
	int command_status;
};

/*
 * Adds the counts to the report, and prints it after each interval. Returns an exit status, and has
 * complained, if the run could not be made.
 */
int stat_run(struct stat_session *session);
