#include "target/cgroup/cgroup_suggest.h"

#include <limits.h>
#include <string.h>

#include "target/cgroup/cgroup_match.h"
#include "target/cgroup/cgroup_mount.h"

#define CGROUP_LIMIT 10000
#define DEPTH_LIMIT 16
/* A name that holds the typed one ranks behind a slip of one or two keys. */
#define LONGER_NAME_DISTANCE 3
/* A shorter name is part of too many others. */
#define PART_LENGTH_MIN 3

struct walk {
	const struct set_config *config;
	struct suggestion *suggestion;
	size_t n_seen;
	/* Absolute, and where the part below the mount starts. */
	char path[PATH_MAX];
	const char *relative;
};

/* "nginx" of "system.slice/nginx.service". */
static void copy_stem(const char *path, char out[NAME_MAX + 1])
{
	const char *name = basename(path), *dot = strrchr(name, '.');

	snprintf(out, NAME_MAX + 1, "%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

/* Most names share their slice and ".service", so only their stems can make two alike. */
static void offer(struct suggestion *suggestion, const char *candidate)
{
	char typed[NAME_MAX + 1], stem[NAME_MAX + 1];

	copy_stem(suggestion->word, typed);
	copy_stem(candidate, stem);
	if (suggestion_offer(&(struct suggestion){ .word = typed }, stem))
		suggestion_offer(suggestion, candidate);
	if (strlen(typed) >= PART_LENGTH_MIN && strstr(stem, typed))
		suggestion_offer_at(suggestion, candidate, LONGER_NAME_DISTANCE);
}

static void offer_children(struct walk *walk, unsigned depth)
{
	AUTO_CLOSEDIR DIR *dir = opendir(walk->path);
	bool units = walk->config->scope == SCOPE_UNIT;
	size_t length = strlen(walk->path), room = sizeof(walk->path) - length;

	for (const struct dirent *entry;
	     dir && walk->n_seen < CGROUP_LIMIT && (entry = readdir(dir));) {
		const char *candidate;

		if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
		    strcmp(entry->d_name, "..") == 0 ||
		    (size_t)snprintf(walk->path + length, room, "/%s", entry->d_name) >= room)
			continue;
		walk->n_seen++;
		candidate = units ? cgroup_unit(walk->relative) : walk->relative;
		if (candidate)
			offer(walk->suggestion, candidate);
		if (depth < DEPTH_LIMIT &&
		    (!units || cgroup_may_hold_match(walk->config, walk->relative)))
			offer_children(walk, depth + 1);
	}
}

void cgroup_suggest(const struct set_config *config, struct suggestion *suggestion)
{
	struct walk walk = { .config = config, .suggestion = suggestion };
	AUTO_FREE char *mount = NULL;

	if (cgroup_mount_find(&mount, NULL) < 0 || strlen(mount) + 1 >= sizeof(walk.path))
		return;
	walk.relative = stpcpy(walk.path, mount) + 1;
	offer_children(&walk, 1);
}
