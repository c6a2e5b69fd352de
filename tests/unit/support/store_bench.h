/* A store in a folder of its own, and a watch on all that SQLite writes there. */
#pragma once

#include <limits.h>

#include "support/story.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

#define FOLDER_SIZE 64

struct store_bench {
	/* The store is `top`/store. */
	char top[FOLDER_SIZE], folder[FOLDER_SIZE + 16];
	struct history_store *store;
	uint64_t max_bytes;
	struct story story;
	/* A line for each. */
	struct buffer notices;
	struct error error;

	/* Unless it is NULL, it comes before each write. It returns 0, or an errno to fail with. */
	int (*before_write)(struct store_bench *bench, int fd, const void *data, size_t size,
	                    off_t offset);
	uint64_t n_writes, written_bytes;
	/* With `measuring`, the most that the folder took after any write, and the most fds. */
	bool measuring;
	uint64_t peak_bytes;
	size_t peak_fds;
};

int store_bench_setup(void **state);
int store_bench_teardown(void **state);
#define store_bench_test(test)                                                                     \
	cmocka_unit_test_setup_teardown(test, store_bench_setup, store_bench_teardown)

void store_bench_notice(void *bench, int priority, const char *message);

/* These close the store first, if it is open. */
void store_bench_open(struct store_bench *bench);
int store_bench_open_file(struct store_bench *bench, const char *path);
void store_bench_close(struct store_bench *bench);
/* Removes the folder, and forgets the notices. */
void store_bench_wipe(struct store_bench *bench);

/* Makes the story and a new store, and plays that many commits. */
void store_bench_start(struct store_bench *bench, struct story_plan plan, size_t n_commits);

/* The machine stays up until that long after the story's end, and the store is maintained. */
void store_bench_wait(struct store_bench *bench, uint64_t usec);

/* The newest tick of that set and epoch that the store lists, or 0. */
uint64_t store_bench_last_seq(const struct store_bench *bench, const char *set, const char *epoch);

/* What du says of the folder. */
uint64_t store_bench_bytes(const struct store_bench *bench);
size_t count_fds(void);

/* The first file in the folder that matches, or with `last` the last. There must be one. */
void store_bench_find(const struct store_bench *bench, const char *pattern, bool last,
                      char path[static PATH_MAX]);

/* Of the names and the bytes of its files. */
uint64_t digest_of_folder(const char *folder);
void copy_folder(const char *from, const char *to);
/* A new one, on a tmpfs if /dev/shm is one. */
void make_folder(char path[static FOLDER_SIZE]);
void remove_folder(const char *folder);

struct buffer read_whole(const char *path);
void write_whole(const char *path, const void *data, size_t size);
void run_sql(const char *path, const char *sql);
