#include "target/cgroup/cgroup_mount.h"

#include <linux/magic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/vfs.h>

/* mountinfo writes white space and backslashes as three octal digits. */
static void unescape(char *text)
{
	char *out = text;

	while (*text) {
		if (*text == '\\' && strspn(text + 1, "01234567") >= 3) {
			*out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 |
			                (text[3] - '0'));
			text += 4;
		} else {
			*out++ = *text++;
		}
	}
	*out = '\0';
}

/*
 * The mount point in a line, if cgroup2 can be reached there; and whether it shows the whole tree.
 */
static const char *parse_line(char *line, bool *whole)
{
	struct statfs filesystem;
	char *fields[5];

	if (!strstr(line, " - cgroup2 "))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!(fields[i] = strsep(&line, " ")))
			return NULL;
	unescape(fields[4]);
	/* A later mount may hide it. */
	if (statfs(fields[4], &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC)
		return NULL;
	*whole = strcmp(fields[3], "/") == 0;
	return fields[4];
}

int cgroup_mount_find(char **ret, struct error *error)
{
	AUTO_FCLOSE FILE *file = fopen("/proc/self/mountinfo", "re");
	AUTO_FREE char *line = NULL, *best = NULL;
	bool whole = false;
	size_t size = 0;

	if (!file)
		return error_set(error, -errno, "cannot read /proc/self/mountinfo: %m");
	while (!whole && getline(&line, &size, file) > 0) {
		const char *path = parse_line(line, &whole);

		if (!path || (best && !whole))
			continue;
		free(best);
		best = strdup(path);
		if (!best)
			return error_no_memory(error);
	}
	if (!best)
		return error_set(
		        error, -ENOENT,
		        "cgroup2 is not mounted; mount it with \"mount -t cgroup2 none DIR\"");
	*ret = TAKE_PTR(best);
	return 0;
}
