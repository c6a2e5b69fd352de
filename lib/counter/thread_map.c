#include "counter/thread_map.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/number.h"

void thread_map_clear(struct thread_map *map)
{
	free(map->tids);
	*map = (struct thread_map){ 0 };
}

/* Where tid is, or where it belongs. */
static size_t position(const struct thread_map *map, pid_t tid)
{
	size_t low = 0, high = map->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (map->tids[middle] < tid)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int thread_map_add(struct thread_map *map, pid_t tid)
{
	size_t at = position(map, tid);

	if (at < map->count && map->tids[at] == tid)
		return 0;
	if (ARRAY_RESERVE(map->tids, map->capacity, map->count + 1) < 0)
		return -ENOMEM;
	memmove(map->tids + at + 1, map->tids + at, (map->count - at) * sizeof(tid));
	map->tids[at] = tid;
	map->count++;
	return 0;
}

int thread_map_add_all(struct thread_map *map, const struct thread_map *other)
{
	for (size_t i = 0; i < other->count; i++)
		if (thread_map_add(map, other->tids[i]) < 0)
			return -ENOMEM;
	return 0;
}

int thread_map_add_process(struct thread_map *map, pid_t pid)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	dir = opendir(path);
	if (!dir)
		return errno == ENOENT ? -ESRCH : -errno;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		uint64_t tid;

		if (number_parse(entry->d_name, 10, &tid) == 0 &&
		    thread_map_add(map, (pid_t)tid) < 0)
			return -ENOMEM;
	}
	return 0;
}

bool thread_map_has(const struct thread_map *map, pid_t tid)
{
	size_t at = position(map, tid);

	return at < map->count && map->tids[at] == tid;
}

bool thread_map_covers(const struct thread_map *map, const struct thread_map *other)
{
	for (size_t i = 0; i < other->count; i++)
		if (!thread_map_has(map, other->tids[i]))
			return false;
	return true;
}
