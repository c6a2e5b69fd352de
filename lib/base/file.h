/* Small files of sysfs, procfs and the like. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

/* Appends the whole file, with a NUL behind it that is not counted. -EFBIG past `limit` bytes. */
int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out);

/* The contents without trailing white space, which the caller frees. At most 1 MiB. */
int file_read_string(char **ret, const char *path_format, ...) PRINTF(2, 3);

/* A file that holds one decimal number. */
int file_read_int(int64_t *ret, const char *path_format, ...) PRINTF(2, 3);
