/*
 * One file of a store, with its write-ahead log: what it holds, what it takes, and whether it may
 * be written to. It is open only while it is wanted.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "history/store/contents.h"
#include "history/stored.h"

/* What a file is for: a tier, or this. Alerts are with the hours. */
enum {
	SEGMENT_NOTES = TIER_COUNT,
	SEGMENT_TYPE_COUNT,
};

/* What the segments of one store share. */
struct segment_owner {
	history_notice_fn notice;
	void *userdata;
	bool read_only;
	/* See database_open_reader(). */
	uint64_t deadline_usec;
	/* It rises whenever any segment's contents or state change. */
	uint64_t n_changes;
	size_t n_damaged;
};

void segment_notice(const struct segment_owner *owner, int priority, const char *format, ...)
        PRINTF(3, 4);

enum segment_state {
	/* Its contents are not known yet, or not since a write failed. */
	SEGMENT_UNLOADED,
	SEGMENT_SOUND,
	/* It is read as far as it can be, and never written to. */
	SEGMENT_DAMAGED,
	/* Newer, another program's or closed to us: it is neither read nor removed. */
	SEGMENT_FOREIGN,
};

struct segment {
	struct segment_owner *owner;
	char *path;
	unsigned type;
	uint64_t number;
	enum segment_state state;
	/* Why it could not be opened at all, as database_open_reader() says; or 0. */
	int failure;
	struct contents contents;
	struct database_size size;
	/* What the file and its log take on the disk. */
	uint64_t file_bytes, wal_bytes;
	/* Records were dropped, and their room is not given back yet. */
	bool trimmed;

	struct database *database;
	bool writing;
	bool verified;
	/* For the folder. */
	uint64_t last_use;
	unsigned seen;
};

int segment_new(struct segment_owner *owner, const char *path, struct segment **ret);
void segment_free(struct segment *segment);
DEFINE_AUTO(segment, segment_free)

/* Makes the file under `temporary`, and gives it its name once it is whole. */
int segment_create(struct segment *segment, const char *temporary);
int segment_unlink(struct segment *segment);

/* A file that cannot be read is no failure, but is then damaged or foreign. */
int segment_load(struct segment *segment);
/* Reads all of it, unless it has before. -EBADMSG if it is damaged, which it then marks. */
int segment_verify(struct segment *segment);
void segment_close(struct segment *segment);
/* Closes it without writing, and forgets what it held. */
void segment_unload(struct segment *segment);

void segment_mark_damaged(struct segment *segment);

/* What that file takes on the disk. */
uint64_t disk_bytes_of(const struct stat *status);

/* The most that it can take without a further commit, since a checkpoint makes the file grow. */
uint64_t segment_claim(const struct segment *segment);

/* As contents_search(), with the data. It passes over what cannot be read. */
int segment_read(struct segment *segment, const struct extent *extent, uint64_t seq,
                 uint64_t time_usec, struct record *ret, struct buffer *data);

/* The last alert of a run and firing, with its data. It passes over what cannot be read. */
int segment_read_firing(struct segment *segment, uint64_t run, uint64_t firing, struct record *ret,
                        struct buffer *data);

/* The data of a record that is known to be there. */
int segment_read_record(struct segment *segment, uint64_t key, struct buffer *data);

/* Returns 1 with the notes in `data`, or 0 if it has none that can be read. */
int segment_read_notes(struct segment *segment, struct buffer *data);

/* Makes the changes of one transaction, through the segment's contents and database. */
typedef int (*segment_change_fn)(struct segment *segment, void *userdata);

/*
 * Commits a change if its claim grows by at most `room`. Otherwise it fails with -EDQUOT, and
 * `*growth` is what it would take; that is 0 after any other outcome. -EBADMSG if the file turns
 * out to be damaged. After any failure, its extents are no longer the same objects.
 */
int segment_write(struct segment *segment, segment_change_fn change, void *userdata, uint64_t room,
                  uint64_t *growth);

int segment_checkpoint(struct segment *segment, bool truncate);

/* Describes a failure to `verb` it. */
int segment_error(const struct segment *segment, const char *verb, int code, struct error *error);
