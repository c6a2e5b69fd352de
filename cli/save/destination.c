#include "save/destination.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/random.h"
#include "history/file.h"

static const char *volatile unfinished;

static void on_signal(int number)
{
	if (unfinished)
		unlink(unfinished);
	raise(number);
}

static void catch_signals(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };
	struct sigaction before;

	/* One that is ignored, as under nohup, stays so. */
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	/* Past `ulimit -f`, a write then fails as on a full disk. */
	signal(SIGXFSZ, SIG_IGN);
}

static int cannot_write(const struct destination *destination, int code, struct error *error)
{
	return error_set(error, code, "cannot write %.300s: %s", destination->name,
	                 strerror(-code));
}

/* Returns 1 with its mode if there is a file that may be replaced, or 0 if there is none. */
static int check_name(const struct destination *destination, mode_t *ret_mode, struct error *error)
{
	struct stat status;

	if (lstat(destination->path, &status) < 0)
		return errno == ENOENT ? 0 : cannot_write(destination, -errno, error);
	if (S_ISDIR(status.st_mode))
		return error_set(error, -EISDIR, "%.300s is a folder; name a file to save to",
		                 destination->name);
	if (!S_ISREG(status.st_mode) ||
	    (status.st_size > 0 && !history_file_is_at(destination->path)))
		return error_set(error, -EEXIST,
		                 "%.300s exists, and is not a saved history of this version; "
		                 "choose another name, or remove it first",
		                 destination->name);
	/* A rename would not ask. */
	if (faccessat(AT_FDCWD, destination->path, W_OK, AT_EACCESS) < 0)
		return cannot_write(destination, -errno, error);
	*ret_mode = status.st_mode & 0777;
	return 1;
}

static char *path_beside(const char *path, const char *name)
{
	AUTO_FREE char *copy = strdup(path);
	char *result;

	return copy && asprintf(&result, "%s/%s", dirname(copy), name) >= 0 ? result : NULL;
}

int destination_open(struct destination *destination, const char *name, struct error *error)
{
	AUTO_CLOSE int fd = -1;
	char temporary[64];
	/* It names processes and containers. What replaces a file is no more open than that was. */
	mode_t mode = 0600;
	int r;

	destination->name = name;
	destination->path = realpath(name, NULL) ?: strdup(name);
	if (!destination->path)
		return error_no_memory(error);
	r = check_name(destination, &mode, error);
	if (r < 0)
		return r;
	snprintf(temporary, sizeof(temporary), ".counterctl-save-%016" PRIx64, random_u64());
	destination->temporary = path_beside(destination->path, temporary);
	if (!destination->temporary)
		return error_no_memory(error);
	unfinished = destination->temporary;
	catch_signals();
	fd = open(destination->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd >= 0)
		return 0;
	unfinished = NULL;
	return cannot_write(destination, -errno, error);
}

int destination_commit(struct destination *destination, struct error *error)
{
	AUTO_FREE char *folder = path_beside(destination->path, ".");
	AUTO_CLOSE int fd = -1;
	mode_t mode;
	/* Again, since saving takes a while. */
	int r = check_name(destination, &mode, error);

	if (r < 0)
		return r;
	if (!folder)
		return error_no_memory(error);
	if (rename(destination->temporary, destination->path) < 0)
		return cannot_write(destination, -errno, error);
	unfinished = NULL;
	/* For the new name to outlast a power cut. The file is whole under either. */
	fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		fsync(fd);
	return 0;
}

void destination_clear(struct destination *destination)
{
	if (unfinished)
		unlink(unfinished);
	unfinished = NULL;
	free(TAKE_PTR(destination->temporary));
	free(TAKE_PTR(destination->path));
}
