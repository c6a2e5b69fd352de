#include "target/cpu/topology.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"

static int read_id(const char *sysfs, int cpu, const char *name, int *ret)
{
	int64_t id;
	int r = file_read_int(&id, "%s/devices/system/cpu/cpu%d/topology/%s", sysfs, cpu, name);

	/* Firmware that does not know says -1. */
	if (r == 0)
		*ret = id < 0 || id > INT_MAX ? 0 : (int)id;
	return r;
}

static int package_key(const char *sysfs, int cpu, enum by by, struct topology_key *ret)
{
	int socket = 0, core = 0, die = 0;
	int r = read_id(sysfs, cpu, "physical_package_id", &socket);

	if (r < 0)
		return r;
	if (by == BY_SOCKET) {
		snprintf(ret->text, sizeof(ret->text), "S%d", socket);
		return 0;
	}
	/* Only some architectures have dies. */
	r = read_id(sysfs, cpu, "die_id", &die);
	if (r < 0 && r != -ENOENT)
		return r;
	r = read_id(sysfs, cpu, "core_id", &core);
	if (r < 0)
		return r;
	snprintf(ret->text, sizeof(ret->text), "S%d-D%d-C%d", socket, die, core);
	return 0;
}

static int node_key(const char *sysfs, int cpu, struct topology_key *ret)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	char path[PATH_MAX];
	/* A kernel without NUMA has no link. */
	uint64_t node = 0;

	snprintf(path, sizeof(path), "%s/devices/system/cpu/cpu%d", sysfs, cpu);
	dir = opendir(path);
	if (!dir)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (strncmp(entry->d_name, "node", 4) == 0 &&
		    number_parse(entry->d_name + 4, 10, &node) == 0)
			break;
	snprintf(ret->text, sizeof(ret->text), "N%" PRIu64, node);
	return 0;
}

int topology_key(const char *sysfs, int cpu, enum by by, struct topology_key *ret)
{
	switch (by) {
	case BY_CPU:
		snprintf(ret->text, sizeof(ret->text), "%d", cpu);
		return 0;
	case BY_CORE:
	case BY_SOCKET:
		return package_key(sysfs, cpu, by, ret);
	case BY_NODE:
		return node_key(sysfs, cpu, ret);
	default:
		*ret = (struct topology_key){ "all" };
		return 0;
	}
}
