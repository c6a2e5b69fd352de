#include "fuzz.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>

static char folder[64];

struct snapshot fuzz_take(struct snapshot *input)
{
	const char *stop = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
	struct snapshot piece = { input->data, stop ? (size_t)(stop - input->data) : input->size };
	size_t taken = piece.size + (stop ? strlen(SEPARATOR) : 0);

	input->data += taken;
	input->size -= taken;
	return piece;
}

char *fuzz_take_text(struct snapshot *input)
{
	struct snapshot piece = fuzz_take(input);
	char *text = strndup(piece.data, piece.size);

	require(text);
	return text;
}

static void remove_folder(void)
{
	rmdir(fuzz_empty_folder());
}

const char *fuzz_empty_folder(void)
{
	AUTO_CLOSEDIR DIR *list = NULL;
	const struct dirent *entry;

	if (!folder[0]) {
		/* In memory, a sync takes no time. */
		snprintf(folder, sizeof(folder), "%s/counterd-fuzz-XXXXXX",
		         access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
		require(mkdtemp(folder));
		atexit(remove_folder);
	}
	list = opendir(folder);
	require(list);
	while ((entry = readdir(list)))
		unlinkat(dirfd(list), entry->d_name, 0);
	return folder;
}

const char *fuzz_path(const char *name)
{
	static char path[PATH_MAX];

	require(folder[0] && !strchr(name, '/'));
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

const char *fuzz_write(const char *name, struct snapshot contents)
{
	const char *path = fuzz_path(name);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	require(write(fd, contents.data, contents.size) == (ssize_t)contents.size);
	return path;
}

void fuzz_require_json(const struct buffer *text)
{
	json_auto_t *json = json_loadb(text->data, text->size, JSON_DECODE_INT_AS_REAL, NULL);

	if (!json_is_object(json))
		fprintf(stderr, "%.*s\n", (int)text->size, text->data);
	require(json_is_object(json));
}
