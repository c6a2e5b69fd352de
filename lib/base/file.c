#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#define CHUNK 4096
#define STRING_LIMIT (1 << 20)

int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out)
{
	/* O_NONBLOCK: a FIFO in a file's place must not hang the caller. */
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	size_t start = out->size;

	if (fd < 0)
		return -errno;
	while (out->size - start <= limit) {
		char *end = buffer_reserve(out, CHUNK);
		ssize_t n;

		if (!end)
			return -ENOMEM;
		n = read(fd, end, CHUNK);
		if (n < 0)
			return -errno;
		if (n == 0) {
			*end = '\0';
			return 0;
		}
		out->size += (size_t)n;
	}
	return -EFBIG;
}

PRINTF(2, 0) static int read_trimmed(char **ret, const char *path_format, va_list arguments)
{
	AUTO_CLEAR(buffer) contents = { 0 };
	char path[PATH_MAX], *string;
	int r;

	if (vsnprintf(path, sizeof(path), path_format, arguments) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	r = file_read(AT_FDCWD, path, STRING_LIMIT, &contents);
	if (r < 0)
		return r;
	while (contents.size > 0 && isspace((unsigned char)contents.data[contents.size - 1]))
		contents.size--;
	string = strndup(contents.data ?: "", contents.size);
	if (!string)
		return -ENOMEM;
	*ret = string;
	return 0;
}

int file_read_string(char **ret, const char *path_format, ...)
{
	va_list arguments;
	int r;

	va_start(arguments, path_format);
	r = read_trimmed(ret, path_format, arguments);
	va_end(arguments);
	return r;
}

int file_read_int(int64_t *ret, const char *path_format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list arguments;
	int64_t value;
	char *end;
	int r;

	va_start(arguments, path_format);
	r = read_trimmed(&text, path_format, arguments);
	va_end(arguments);
	if (r < 0)
		return r;
	errno = 0;
	value = strtoll(text ?: "", &end, 10);
	if (errno || end == text || *end)
		return -EINVAL;
	*ret = value;
	return 0;
}
