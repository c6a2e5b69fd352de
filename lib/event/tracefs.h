/* Finds tracefs, where the kernel lists its tracepoints, or says why it cannot be had. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Start from { .fd = -1 }. */
struct tracefs {
	/* Of its events directory. */
	int fd;
	/* Without an fd: the reason, and whether more privilege would cure it. */
	struct error why;
	bool denied;
};

/* Looks once. It fails only for want of memory or fds; a missing tracefs leaves fd at -1. */
int tracefs_open(struct tracefs *tracefs, const char *sysfs, struct error *error);
void tracefs_close(struct tracefs *tracefs);

/* The reason to give when something in tracefs cannot be read for want of privilege. */
#define TRACEFS_UNREADABLE                                                                         \
	"tracefs is not readable by this user; run as root or with CAP_DAC_READ_SEARCH"
