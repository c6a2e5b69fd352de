/*
 * A cgroup's path, and the runtimes' files. The pieces of an input are the path, the name of an
 * entry in the kubelet's logs, a text that picks files by their names, and what those files hold.
 * The machine's own files are never opened: the linker puts the two functions below in their way.
 */
#include <errno.h>
#include <fcntl.h>

#include "fuzz.h"
#include "target/container/name_files.h"
#include "target/container/safe_file.h"

#define FILE_NAME "file"

static const char *picked;

struct safe_folder __wrap_safe_folder_open(const char *format, ...);
struct safe_folder __wrap_safe_folder_open(UNUSED const char *format, ...)
{
	return (struct safe_folder){ open(fuzz_path("."), O_PATH | O_CLOEXEC) };
}

int __wrap_safe_file_open(const struct safe_folder *folder, uid_t owner, const char *format, ...);
int __wrap_safe_file_open(const struct safe_folder *folder, UNUSED uid_t owner, const char *format,
                          ...)
{
	return folder->fd >= 0 && strstr(format, picked)
	               ? openat(folder->fd, FILE_NAME, O_RDONLY | O_CLOEXEC)
	               : -ENOENT;
}

static void copy_span(char *out, const char *path, struct path_span span)
{
	require(span.length <= NAME_MAX && span.start + span.length <= strlen(path));
	require(!memchr(path + span.start, '/', span.length));
	memcpy(out, path + span.start, span.length);
}

static void check_names(const struct name_query *query)
{
	const struct found_names *names = &query->names;

	require(names->container[CONTAINER_NAME_MAX] == '\0' &&
	        names->pod[CONTAINER_NAME_MAX] == '\0' &&
	        names->namespace[CONTAINER_NAME_MAX] == '\0');
	require(!query->answered || names->container[0] || names->pod[0]);
	/* What is in no pod cannot claim to be. */
	require(query->key.pod_uid[0] || query->key.runtime == RUNTIME_CRIO || !names->pod[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot input = { (const char *)data, size };
	AUTO_FREE char *path = fuzz_take_text(&input);
	AUTO_FREE char *entry = fuzz_take_text(&input);
	AUTO_FREE char *pick = fuzz_take_text(&input);
	/* Of the container, and of its pod. */
	struct name_query queries[2] = { 0 };
	struct container_path parsed;
	char unit[NAME_MAX];
	bool found = container_path_parse(path, &parsed);

	copy_span(unit, path, parsed.unit);
	require(parsed.container_length <= strlen(path) && parsed.pod_length <= strlen(path));
	require(!parsed.id[0] || strspn(parsed.id, "0123456789abcdef") == CONTAINER_ID_LENGTH);
	if (!found)
		return 0;
	memcpy(queries[1].key.pod_uid, parsed.pod_uid, sizeof(parsed.pod_uid));
	queries[0].key = queries[1].key;
	queries[0].key.runtime = parsed.runtime;
	memcpy(queries[0].key.id, parsed.id, sizeof(parsed.id));
	copy_span(queries[0].key.id, path, parsed.name);
	copy_span(queries[0].key.runtime_namespace, path, parsed.runtime_namespace);

	fuzz_empty_folder();
	if (entry[0] && entry[0] != '.' && !strchr(entry, '/') && strlen(entry) <= NAME_MAX)
		fuzz_write(entry, (struct snapshot){ "" });
	fuzz_write(FILE_NAME, input);
	picked = pick;
	name_files_search(queries, ARRAY_SIZE(queries));
	check_names(&queries[0]);
	check_names(&queries[1]);
	return 0;
}
