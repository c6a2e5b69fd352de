/* Finds tracefs, where the kernel lists its tracepoints, or says why it cannot be had. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Start from { .fd = -1, .lent_fd = -1 }. */
struct tracefs {
	/* Of its events directory. */
	int fd;
	/* From tracefs_mount_privately(), in place of a search. */
	int lent_fd;
	/* Without an fd: the reason, and whether more privilege would cure it. */
	struct error why;
	bool denied;
};

/*
 * Where tracefs is not mounted, the fd of its events in a mount that no other process sees; or else
 * a negative errno. It takes CAP_SYS_ADMIN, so a process that will drop that holds on to the fd.
 */
int tracefs_mount_privately(void);

/* Looks once. It fails only for want of memory or fds; a missing tracefs leaves fd at -1. */
int tracefs_open(struct tracefs *tracefs, const char *sysfs, struct error *error);
void tracefs_close(struct tracefs *tracefs);

/* The reason to give when something in tracefs cannot be read for want of privilege. */
#define TRACEFS_UNREADABLE                                                                         \
	"tracefs is not readable by this user; run as root or with CAP_DAC_READ_SEARCH"
