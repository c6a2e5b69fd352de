/* A saved history, or a copy of a store's folder, opened for reading. */
#pragma once

#include "history/store.h"

struct saved;

/* Damage is an error in a file. Of a folder, what can be read is used. */
int saved_open(const char *path, struct saved **ret, struct error *error);
void saved_close(struct saved *saved);
DEFINE_AUTO(saved, saved_close)

struct history_store *saved_store(const struct saved *saved);

/* A large file is checked as it is read, so ask after each read. */
int saved_check(const struct saved *saved, struct error *error);

/* Says on standard error what was left out of a folder. */
void saved_print_notices(const struct saved *saved);
