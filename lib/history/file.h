/* Writes a saved file, for history_store_open_file() to read. */
#pragma once

#include "base/error.h"
#include "history/stored.h"

struct history_file;

/* Whether that is a saved file, whole or not; but not a newer one, nor a file of a store. */
bool history_file_is_at(const char *path);

/* The path must be missing or an empty file. It is only whole after history_file_finish(). */
int history_file_create(const char *path, struct history_file **ret, struct error *error);

/* It leaves the file in place, finished or not. */
void history_file_free(struct history_file *file);
DEFINE_AUTO(history_file, history_file_free)

/* What `struct stored_set` will say of a set. */
int history_file_add_set(struct history_file *file, const char *set, uint64_t keep_usec,
                         enum history_limit tick_limit, enum history_limit limit,
                         struct error *error);

/*
 * `run` is above 0, and rises as `struct history_run` says. Give the blocks of each run and tier in
 * order. The bytes are not trusted: -EBADMSG if they are no block, or out of order.
 */
int history_file_add_block(struct history_file *file, uint64_t run, const void *data, size_t size,
                           struct error *error);

/* Give each set's alerts in order. */
int history_file_add_alert(struct history_file *file, const struct stored_alert *alert,
                           struct error *error);

/* Writes out the rest, and syncs the file. */
int history_file_finish(struct history_file *file, struct error *error);
