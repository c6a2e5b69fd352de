/* A sorted set of thread or process ids. Start from { 0 }. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* As a thread id: whatever runs on the CPU. */
#define THREAD_ANY ((pid_t)-1)

struct thread_map {
	pid_t *tids;
	size_t count;
	size_t capacity;
};

void thread_map_clear(struct thread_map *map);

/* Adding an id that is there already changes nothing. */
int thread_map_add(struct thread_map *map, pid_t tid);
int thread_map_add_all(struct thread_map *map, const struct thread_map *other);

/* Adds the threads that a process has now. -ESRCH if there is no such process. */
int thread_map_add_process(struct thread_map *map, pid_t pid);

bool thread_map_has(const struct thread_map *map, pid_t tid);

/* Whether every id of `other` is in map. */
bool thread_map_covers(const struct thread_map *map, const struct thread_map *other);
