/*
 * The files of a store: their names, the lock on them, which of them are open, and how much room
 * they leave. Every write goes through here, and is refused if it would not fit.
 */
#pragma once

#include "history/store/segment.h"

struct folder {
	struct segment_owner owner;
	/* NULL, with an fd of -1, for a saved file. */
	char *path;
	int fd;
	/* Oldest first. */
	struct segment **segments;
	size_t n_segments, capacity;
	uint64_t last_number;
	uint64_t n_uses;

	uint64_t max_bytes;
	/* Of the folder itself, and of files that have none of our names. */
	uint64_t other_bytes;
	/* What the last write that got -EDQUOT from us would have taken, or 0. */
	uint64_t wanted_bytes;
	/* It is over its max already, and may write in order to shrink. */
	bool overdrawn;
};

/* Fill in the owner's notice first. The folder must not move. Clear it after a failure too. */
int folder_open(struct folder *folder, const char *path, struct error *error);
/* A saved file, or a folder that nobody writes to. */
int folder_open_copy(struct folder *folder, const char *path, struct error *error);
void folder_clear(struct folder *folder);

/* Measures all files again, loads new ones, and forgets those that are gone. */
int folder_scan(struct folder *folder, struct error *error);

/* Before anything that may open a segment. It closes others. */
void folder_use(struct folder *folder, struct segment *segment);

/* Reads all of a file. Damage is no failure, but marks it. */
int folder_verify(struct folder *folder, struct segment *segment, struct error *error);

/* The first record of a run and kind, in any segment, as contents_search() says. */
int folder_read(struct folder *folder, uint64_t run, uint64_t kind, uint64_t seq,
                uint64_t time_usec, struct record *ret, struct buffer *data, struct segment **from,
                struct error *error);

/* The last alert of a run and firing, in any segment. */
int folder_read_firing(struct folder *folder, uint64_t run, uint64_t firing, struct record *ret,
                       struct buffer *data, struct segment **from, struct error *error);

/* What all of it takes now, and the most that it can take without a further commit. */
uint64_t folder_bytes(const struct folder *folder);
uint64_t folder_claim(const struct folder *folder);

/* What files that we may not remove leave of the max. */
uint64_t folder_room(const struct folder *folder);
/* The size at which a file is full. */
uint64_t folder_share(const struct folder *folder);
/* What is kept free for the writes that come before something is removed. */
uint64_t folder_reserve(const struct folder *folder);

/* It is written twice: to the log, and from there to the file. */
uint64_t folder_largest_record(const struct folder *folder);

/* Whether that many more bytes fit. */
bool folder_fits(const struct folder *folder, uint64_t bytes);

/* Whether new records of its type go there. */
bool folder_is_current(const struct folder *folder, const struct segment *segment);

/*
 * One transaction, as segment_write() says. It leaves the reserve free unless it is `urgent`.
 * Without room it fails with -EDQUOT, and sets wanted_bytes.
 */
int folder_change(struct folder *folder, struct segment *segment, segment_change_fn change,
                  void *userdata, bool urgent, struct error *error);

/* The same in the current file of a type. It begins another if that is full or damaged. */
int folder_append(struct folder *folder, unsigned type, segment_change_fn change, void *userdata,
                  bool urgent, struct error *error);

/* Unlinks and frees it. */
int folder_remove(struct folder *folder, struct segment *segment, struct error *error);
