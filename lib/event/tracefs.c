#include "event/tracefs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <mntent.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static int open_events(const char *root, const char *rest)
{
	char path[PATH_MAX];
	int fd;

	if (snprintf(path, sizeof(path), "%s%s/events", root, rest) >= (int)sizeof(path))
		return -ENOENT;
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* Of two attempts: an fd, else the failure that says more than "not here". */
static int better(int first, int second)
{
	return second >= 0 || first == -ENOENT ? second : first;
}

static int open_mounted(void)
{
	AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
	char line[2 * PATH_MAX];
	struct mntent mount;
	int r = -ENOENT;

	if (!mounts)
		return -errno;
	while (r < 0 && getmntent_r(mounts, &mount, line, sizeof(line)))
		if (strcmp(mount.mnt_type, "tracefs") == 0)
			r = better(r, open_events(mount.mnt_dir, ""));
	return r;
}

/* A mount that is attached nowhere: no other process sees it, and it goes with the fd. */
static int open_detached(void)
{
	AUTO_CLOSE int context = -1, root = -1;
	int fd;

	/* A filter that forbids mounting, such as a hardened unit's, may answer with SIGSYS. */
	if (prctl(PR_GET_SECCOMP) != 0)
		return -EPERM;
	/* glibc has wrappers for these only from 2.36. */
	context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	if (root < 0)
		return -errno;
	fd = openat(root, "events", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int tracefs_mount_privately(void)
{
	AUTO_CLOSE int mounted = open_mounted();

	return mounted == -ENOENT ? open_detached() : -EEXIST;
}

static int find_events(const char *sysfs)
{
	int r = open_events(sysfs, "/kernel/tracing");

	if (r >= 0)
		return r;
	if (strcmp(sysfs, "/sys") != 0)
		return better(r, open_events(sysfs, "/kernel/debug/tracing"));
	r = better(r, open_mounted());
	if (r == -ENOENT)
		r = open_detached();
	/* Last, since the look makes debugfs mount tracefs there. */
	if (r == -EPERM) {
		int fd = open_events(sysfs, "/kernel/debug/tracing");

		return fd >= 0 ? fd : r;
	}
	return r;
}

/* Not a dup(), which would share the place in the directory with other threads. */
static int reopen(int events)
{
	int fd = openat(events, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int tracefs_open(struct tracefs *tracefs, const char *sysfs, struct error *error)
{
	int r;

	if (tracefs->fd >= 0 || tracefs->why.message[0])
		return 0;
	r = tracefs->lent_fd >= 0 ? reopen(tracefs->lent_fd) : find_events(sysfs);
	if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
		return error_set(error, r, "cannot open tracefs: %s", strerror(-r));
	tracefs->denied = r == -EACCES || r == -EPERM;
	if (r >= 0)
		tracefs->fd = r;
	else if (r == -EACCES)
		error_format(&tracefs->why, TRACEFS_UNREADABLE);
	else if (r == -ENODEV)
		error_format(&tracefs->why, "this kernel was built without tracepoints");
	else
		error_format(&tracefs->why, "tracefs is not mounted; as root, run: "
		                            "mount -t tracefs tracefs /sys/kernel/tracing");
	return 0;
}

void tracefs_close(struct tracefs *tracefs)
{
	auto_close(&tracefs->fd);
	tracefs->fd = -1;
}
