/*
 * One named state in a memory-mapped memfd, which the next process maps in its turn. A write is
 * atomic against a kill at any instant: a reader finds the state before it or the one after.
 */
#pragma once

#include "state/journal.h"

#define STATE_NAME_SIZE 256
#define STATE_SIZE_LIMIT ((size_t)1 << 30)

struct state_file;

int state_file_new(const char *name, struct state_file **ret);

/* Takes the fd, even on failure. -EBADMSG if it is not a state file. */
int state_file_open(int fd, struct state_file **ret);

void state_file_free(struct state_file *file);
DEFINE_AUTO(state_file, state_file_free)

const char *state_file_name(const struct state_file *file);
int state_file_fd(const struct state_file *file);

/*
 * The bytes are good until the next write. -ENOENT if it is empty, -EBADMSG if it is damaged,
 * and -EPROTONOSUPPORT for an unknown version.
 */
int state_file_read(struct state_file *file, struct snapshot *ret);

/* Frees the copy that reading a journal makes. The bytes of any other state stay good. */
void state_file_end_read(struct state_file *file);

/* Of what state_file_read() has just given. */
unsigned state_file_version(const struct state_file *file);

/* An empty buffer over the place of the next write, which then has nothing to copy. */
struct buffer state_file_draft(const struct state_file *file);

/* Makes a system call only to grow the file. */
int state_file_write(struct state_file *file, const void *data, size_t size);

typedef void (*state_file_fn)(const void *userdata, struct journal *journal);

/* Writes a state that has tables, as only its changes if the file's last came from this source. */
int state_file_update(struct state_file *file, state_file_fn save, const void *source);

/* Also shrinks the file to its first size. */
void state_file_empty(struct state_file *file);
