/* The plain kinds of value that config keys take. `key` is for messages. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define NAME_LIMIT 128

int scalar_parse_bool(const char *key, const char *text, bool *ret, struct error *error);

/* Returns the index of the word, in any letter case. */
int scalar_parse_choice(const char *key, const char *text, const char *const *words, size_t n_words,
                        struct error *error);

/* The ranges include both ends. */
int scalar_parse_count(const char *key, const char *text, uint64_t min, uint64_t max, uint64_t *ret,
                       struct error *error);
int scalar_parse_duration(const char *key, const char *text, uint64_t min, uint64_t max,
                          uint64_t *ret_usec, struct error *error);
int scalar_parse_size(const char *key, const char *text, uint64_t min, uint64_t max,
                      uint64_t *ret_bytes, struct error *error);

/* Somewhere to listen, as a numeric "ADDRESS:PORT" or "[ADDRESS]:PORT" that the caller frees. */
int scalar_parse_address(const char *text, char **ret, struct error *error);

/* The NAME of a set, event, metric or alert; `what` says which. */
int scalar_check_name(const char *what, const char *name, struct error *error);
