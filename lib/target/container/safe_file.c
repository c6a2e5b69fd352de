#include "target/container/safe_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/json_text.h"

/* A path that is being resolved, one name at a time. */
struct walk {
	struct safe_folder folder;
	/* That folder's fd is the caller's. */
	bool borrowed;
	unsigned n_links;
	/* What is left of the path. */
	char *rest;
	char path[PATH_MAX];
};

static void walk_clear(struct walk *walk)
{
	if (!walk->borrowed)
		safe_folder_clear(&walk->folder);
}

static PRINTF(2, 0) int set_path(struct walk *walk, const char *format, va_list arguments)
{
	int length = vsnprintf(walk->path, sizeof(walk->path), format, arguments);

	walk->rest = walk->path;
	return length < (int)sizeof(walk->path) ? 0 : -ENAMETOOLONG;
}

static int enter(struct walk *walk, const char *name)
{
	int fd = openat(walk->folder.fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return -errno;
	walk_clear(walk);
	walk->folder.fd = fd;
	walk->borrowed = false;
	if (fstat(fd, &status) < 0)
		return -errno;
	walk->folder.trusted &= status.st_uid == 0 && !(status.st_mode & (S_IWGRP | S_IWOTH));
	return 0;
}

/* Puts the link's target before the rest of the path, so that its own links are judged too. */
static int follow(struct walk *walk, const char *name)
{
	char target[PATH_MAX];
	ssize_t length;

	if (!walk->folder.trusted || ++walk->n_links > SAFE_FILE_MAX_LINKS)
		return -ELOOP;
	length = readlinkat(walk->folder.fd, name, target, sizeof(target));
	if (length < 0)
		return -errno;
	if (length + 1 + strlen(walk->rest) >= sizeof(target))
		return -ENAMETOOLONG;
	snprintf(target + length, sizeof(target) - length, "/%s", walk->rest);
	walk->rest = memcpy(walk->path, target, strlen(target) + 1);
	return target[0] == '/' ? enter(walk, "/") : 0;
}

/* Goes as far as the folder that holds the last name of the path, which is then not a link. */
static int resolve(struct walk *walk, const char **ret_name, struct stat *status)
{
	for (;;) {
		const char *name = strtok_r(walk->rest, "/", &walk->rest) ?: ".";
		int r;

		if (fstatat(walk->folder.fd, name, status, AT_SYMLINK_NOFOLLOW) < 0)
			return -errno;
		if (!S_ISLNK(status->st_mode) && !walk->rest[strspn(walk->rest, "/")]) {
			*ret_name = name;
			return 0;
		}
		r = S_ISLNK(status->st_mode) ? follow(walk, name) : enter(walk, name);
		if (r < 0)
			return r;
	}
}

struct safe_folder safe_folder_open(const char *format, ...)
{
	AUTO_CLEAR(walk) walk = { .folder = { .fd = -EBADF, .trusted = true } };
	const char *name = ".";
	struct stat status;
	va_list arguments;
	int r;

	va_start(arguments, format);
	r = set_path(&walk, format, arguments);
	va_end(arguments);
	if (r == 0 && walk.path[0] != '/')
		r = -EINVAL;
	r = r ?: enter(&walk, "/") ?: resolve(&walk, &name, &status) ?: enter(&walk, name);
	if (r < 0)
		return (struct safe_folder){ .fd = r };
	walk.borrowed = true;
	return walk.folder;
}

void safe_folder_clear(struct safe_folder *folder)
{
	auto_close(&folder->fd);
}

DIR *safe_folder_list(const struct safe_folder *folder)
{
	int fd = folder->fd < 0 ? -1 : openat(folder->fd, ".", O_RDONLY | O_CLOEXEC);
	DIR *list = fd >= 0 ? fdopendir(fd) : NULL;

	if (!list)
		auto_close(&fd);
	return list;
}

static bool is_wanted(const struct stat *status, uid_t owner)
{
	return S_ISREG(status->st_mode) && (owner == 0 || status->st_uid == owner);
}

int safe_file_open(const struct safe_folder *folder, uid_t owner, const char *format, ...)
{
	AUTO_CLEAR(walk) walk = { .folder = *folder, .borrowed = true };
	struct stat status = { 0 };
	AUTO_CLOSE int fd = -1;
	const char *name = ".";
	va_list arguments;
	int r;

	if (folder->fd < 0)
		return folder->fd;
	va_start(arguments, format);
	r = set_path(&walk, format, arguments);
	va_end(arguments);
	r = r ?: resolve(&walk, &name, &status);
	/* Just to open a device can have effects. */
	if (r < 0 || !is_wanted(&status, owner))
		return r ?: -EPERM;
	fd = openat(walk.folder.fd, name,
	            O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	/* Its owner may have swapped it meanwhile. */
	return is_wanted(&status, owner) ? TAKE_FD(fd) : -EPERM;
}

uint64_t safe_file_stamp(int fd)
{
	struct stat status = { 0 };
	uint64_t stamp = DIGEST_INITIAL;

	fstat(fd, &status);
	stamp = digest_add(stamp, &status.st_dev, sizeof(status.st_dev));
	stamp = digest_add(stamp, &status.st_ino, sizeof(status.st_ino));
	stamp = digest_add(stamp, &status.st_size, sizeof(status.st_size));
	return digest_add(stamp, &status.st_ctim, sizeof(status.st_ctim)) | 1;
}

static size_t count_values(const char *text, size_t size)
{
	size_t count = 0;

	for (size_t i = 0; i < size; i++)
		count += text[i] == ',' || text[i] == '[' || text[i] == '{';
	return count;
}

json_t *safe_file_load_json(int fd)
{
	AUTO_FREE char *text = NULL;
	json_t *json = NULL;
	struct stat status;
	ssize_t size;

	if (fstat(fd, &status) < 0 || status.st_size == 0 || status.st_size > SAFE_FILE_MAX_BYTES)
		return NULL;
	text = malloc(status.st_size);
	if (!text)
		return NULL;
	size = pread(fd, text, status.st_size, 0);
	/* An unlimited resource is written as 2^64 - 1, which is too much for an integer here. */
	if (size > 0 && count_values(text, size) <= SAFE_FILE_MAX_VALUES)
		json_parse(text, size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL, &json);
	explicit_bzero(text, status.st_size);
	return json;
}
