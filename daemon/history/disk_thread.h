/* One folder's store, and the thread that alone touches it. It runs one job at a time. */
#pragma once

#include <event2/event.h>

#include "history/inventory.h"

struct disk_thread;

struct disk_task {
	int (*run)(void *userdata, struct history_store *store, struct error *error);
	/* On the loop. The thread is free for the next task by then. */
	void (*done)(void *userdata, int r, const struct error *error);
	void *userdata;
	uint64_t max_bytes;
	/* It may change what the store has. */
	bool writes;
};

/* The store is opened by the first task, and by each later one until that succeeds. */
int disk_thread_new(struct event_base *base, const char *folder, struct disk_thread **ret);

/* It must be idle. It closes the store, and frees itself from the loop when that is done. */
void disk_thread_close(struct disk_thread *thread);

/* Likewise without the loop. If closing takes longer than this, the thread is left to it. */
void disk_thread_close_now(struct disk_thread *thread, uint64_t timeout_usec);

void disk_thread_run(struct disk_thread *thread, struct disk_task task);

/* Without the loop: waits at most this long for the task, and calls its `done` if it has ended. */
void disk_thread_wait(struct disk_thread *thread, uint64_t timeout_usec);

/* Whether it has got on at all since this was last asked. */
bool disk_thread_has_moved(struct disk_thread *thread);

const char *disk_thread_folder(const struct disk_thread *thread);

/* As of the last task that wrote; NULL until the store is open. */
const struct inventory *disk_thread_inventory(const struct disk_thread *thread);
