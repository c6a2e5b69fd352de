/*
 * One SQLite file of records. All SQL is here. No file is trusted, and -EBADMSG always means that
 * it is damaged.
 */
#pragma once

#include "history/store/record.h"

/* The file's user_version. Raise it with any change that an older build would misread. */
#define DATABASE_VERSION 1

/* Small pages keep a commit small: each that it touches is written whole. */
#define DATABASE_PAGE_BYTES 1024

struct database;

/* Makes an empty one that is whole only after database_finish(). */
int database_create(const char *path, struct database **ret);
/* With `for_wal`, database_open_writer() will take it. */
int database_finish(struct database *database, bool for_wal);

/*
 * Changes no byte and makes no file. It takes no lock either, so nobody may be writing. After
 * `deadline_usec` on the thread's CPU clock, unless that is 0, calls fail with -ETIME.
 * -ENOMSG: it is no SQLite file. -EMEDIUMTYPE: it is another program's. -EPROTO: it is newer.
 */
int database_open_reader(const char *path, const uint64_t *deadline_usec, struct database **ret);

/* By its header: it is ours, of no newer version, and was not finished `for_wal`. */
bool database_is_standalone(const char *path);

/* Only for a file that database_verify() has passed. It first moves the log into the file. */
int database_open_writer(const char *path, struct database **ret);

/* Writes nothing, and leaves the write-ahead log. */
void database_free(struct database *database);
DEFINE_AUTO(database, database_free)

/* Frees a writer, after moving its log into the file if it can. */
void database_close_writer(struct database *database);

/* Whether damage was passed over, in opening or in a seek. */
bool database_saw_damage(const struct database *database);

/* Reads all of the file. */
int database_verify(struct database *database);

/* The first record from `key` on, or the last up to it. Returns 1 with it, or 0. */
int database_seek(struct database *database, uint64_t key, struct record *ret);
int database_seek_back(struct database *database, uint64_t key, struct record *ret);

/* The last alert of that run and firing with a key below `before`. Returns 1 with it, or 0. */
int database_find_firing(struct database *database, uint64_t run, uint64_t firing, uint64_t before,
                         struct record *ret);

/* Replaces the contents of `out` with the record's data. */
int database_read(struct database *database, uint64_t key, struct buffer *out);

/* A writer's changes stay in memory until the commit. */
int database_begin(struct database *database);
int database_put(struct database *database, const struct record *record, const void *data);
int database_delete(struct database *database, uint64_t first_key, uint64_t last_key);
/* Gives back at most that many free pages. The file shrinks at the next checkpoint. */
int database_vacuum(struct database *database, uint64_t n_pages);
int database_commit(struct database *database);
void database_rollback(struct database *database);

/* Moves the log into the file. Unless it is truncated, later commits write over it. */
int database_checkpoint(struct database *database, bool truncate);

/* With the open transaction, if there is one. */
struct database_size {
	/* Of the file after a checkpoint, and how much of that is free pages. */
	uint64_t bytes, free_bytes;
	/* The most that the log has in use. */
	uint64_t wal_bytes;
};

int database_measure(struct database *database, struct database_size *ret);
