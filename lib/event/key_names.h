/* The names of the parts of an event with key=: of system calls, devices and symbolic values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "event/format.h"

/* The most of a string or an array that a key keeps, with the NUL of a string. */
#define KEY_TEXT_SIZE 224
/* Room for any name: each byte of a string can become \xNN. */
#define KEY_NAME_SIZE (4 * KEY_TEXT_SIZE + 8)

/* Set in the key of a system call that a 32-bit program made, whose numbers are others. */
#define KEY_COMPAT_SYSCALL (UINT64_C(1) << 32)

struct key_names;

/* For one field of a tracepoint. It copies what it needs. Fails only for want of memory. */
int key_names_new(const char *sysfs, const struct tracepoint_format *format,
                  const struct format_field *key, struct key_names **ret);
void key_names_free(struct key_names *names);
DEFINE_AUTO(key_names, key_names_free)

/* The number of the system call with that name, or -1. */
int key_names_find_syscall(const char *name);

/* Whether the key is the number of a system call. */
bool key_names_are_syscalls(const struct key_names *names);

/*
 * Both return valid UTF-8, which may be in `buffer`, and allocate nothing for a key that they have
 * named before. The first takes a scalar, extended to 64 bits as its type demands. The second takes
 * a string that has its NUL, or as many bytes as another array has.
 */
const char *key_names_of_number(struct key_names *names, uint64_t key, char buffer[KEY_NAME_SIZE]);
const char *key_names_of_bytes(const struct key_names *names, const char *bytes,
                               char buffer[KEY_NAME_SIZE]);
