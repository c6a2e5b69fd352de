/* Which CPUs are online, kept current. */
#pragma once

#include "counter/cpu_map.h"
#include "counter/poller.h"

struct cpu_watch;

/* For each CPU that goes or returns; one that did both between two looks is reported twice. */
typedef void (*cpu_watch_fn)(void *userdata, int cpu, bool online);

int cpu_watch_new(struct poller *poller, const char *sysfs, cpu_watch_fn callback, void *userdata,
                  struct cpu_watch **ret);
void cpu_watch_free(struct cpu_watch *watch);

/* As of the last callback, and valid until the next. */
const struct cpu_map *cpu_watch_online(const struct cpu_watch *watch);

/*
 * Names a CPU's present stay online, for as long as the machine is up; 0 while it is offline.
 * Counters that were opened in another stay are dead.
 */
uint64_t cpu_watch_stay(const struct cpu_watch *watch, int cpu);
