#include "file/saved.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "output/output.h"

struct saved {
	char *path;
	bool is_folder;
	struct history_store *store;
	/* Each ends with a NUL. They wait, since top has the terminal. */
	struct buffer notices;
	bool damaged;
};

static void on_notice(void *userdata, UNUSED int priority, const char *message)
{
	struct saved *saved = userdata;

	if (saved->is_folder)
		buffer_add(&saved->notices, message, strlen(message) + 1);
	else
		saved->damaged = true;
}

int saved_open(const char *path, struct saved **ret, struct error *error)
{
	AUTO(saved) saved = calloc(1, sizeof(*saved));
	struct stat status;
	int r;

	if (!saved || !(saved->path = strdup(path)))
		return error_no_memory(error);
	if (stat(path, &status) < 0)
		return error_set(error, -errno, "cannot open %.300s: %m", path);
	saved->is_folder = S_ISDIR(status.st_mode);
	if (!saved->is_folder && !S_ISREG(status.st_mode))
		return error_set(error, -ESPIPE,
		                 "%.300s is a pipe, socket or device; --file needs a regular file",
		                 path);
	if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0 && errno == EACCES)
		return error_set(error, -EACCES,
		                 "cannot read %.300s: %m; history is private to its owner until "
		                 "they share it, as with chmod",
		                 path);
	r = history_store_open_file(path, on_notice, saved, &saved->store, error)
	            ?: saved_check(saved, error);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(saved);
	return 0;
}

void saved_close(struct saved *saved)
{
	if (!saved)
		return;
	history_store_close(saved->store);
	buffer_clear(&saved->notices);
	free(saved->path);
	free(saved);
}

struct history_store *saved_store(const struct saved *saved)
{
	return saved->store;
}

int saved_check(const struct saved *saved, struct error *error)
{
	if (!saved->damaged)
		return 0;
	return error_set(error, -EBADMSG, "%.300s is damaged or cut short; copy or save it again",
	                 saved->path);
}

void saved_print_notices(const struct saved *saved)
{
	const struct buffer *notices = &saved->notices;

	for (size_t at = 0; at < notices->size; at += strlen(notices->data + at) + 1)
		complain(0, "%s", notices->data + at);
}
