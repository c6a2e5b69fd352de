#include "event/table_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

#include "base/array.h"
#include "base/file.h"
#include "base/json_text.h"
#include "event/listing.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The columns of mapfile.csv. Only Intel's own has the last three. */
enum {
	MAP_PATTERN,
	MAP_VERSION,
	MAP_PATH,
	MAP_KIND,
	MAP_CORE_TYPE,
	MAP_NATIVE_MODEL,
	MAP_CORE_ROLE,
	MAP_COLUMNS,
};

struct loader {
	/* The folder of mapfile.csv. */
	char root[PATH_MAX];
	const struct cpuid *id;
	/* The architecture's events, by the names that Arm's tables refer to them by. */
	json_t *standard;
	const char *core_pmu;
	struct table_entries *out;
	struct error *error;
};

typedef int (*event_fn)(struct loader *loader, json_t *event);

/* Returns the text without a byte order mark, or NULL with *ret_error set. */
static char *read_text(const char *path, struct buffer *text, int *ret_error)
{
	size_t mark = strlen(BYTE_ORDER_MARK);

	*ret_error = file_read(AT_FDCWD, path, TABLE_FILE_LIMIT, text);
	if (*ret_error < 0)
		return NULL;
	return text->data + (strncmp(text->data, BYTE_ORDER_MARK, mark) == 0 ? mark : 0);
}

static int refuse_file(const struct loader *loader, const char *path, int r)
{
	if (r == -EFBIG)
		return error_set(loader->error, -EBADMSG, "%.300s is larger than %d MiB", path,
		                 TABLE_FILE_LIMIT >> 20);
	return error_set(loader->error, r == -ENOMEM || r == -EMFILE ? r : -EBADMSG,
	                 "cannot read %.300s: %s", path, strerror(-r));
}

/* The kernel's files are lists of events, and Intel's have that list under "Events". */
static int read_file(struct loader *loader, const char *path, event_fn take)
{
	AUTO_CLEAR(buffer) contents = { 0 };
	json_auto_t *root = NULL;
	json_t *events, *event;
	json_error_t why;
	size_t i;
	int r;
	const char *text = read_text(path, &contents, &r);

	if (!text)
		return refuse_file(loader, path, r);
	r = json_parse(text, contents.size - (size_t)(text - contents.data), 0, &why, &root);
	if (r == -ENOMEM)
		return error_no_memory(loader->error);
	if (r < 0)
		return error_set(loader->error, -EBADMSG, "%.300s:%d: not JSON: %s", path, why.line,
		                 why.text);
	events = json_is_object(root) ? json_object_get(root, "Events") : root;
	json_array_foreach (events, i, event) {
		r = take(loader, event);
		if (r == -E2BIG)
			return error_set(loader->error, -EBADMSG,
			                 "%.300s takes one processor past %d events", path,
			                 TABLE_ENTRY_LIMIT);
		if (r < 0)
			return error_no_memory(loader->error);
	}
	return 0;
}

/* `path` is one file, or a folder of them. */
static int read_path(struct loader *loader, const char *path, event_fn take)
{
	AUTO_CLEAR(listing) names = { 0 };
	int r = listing_read(&names, AT_FDCWD, "%s", path);

	if (r == -ENOTDIR)
		return read_file(loader, path, take);
	if (r < 0)
		return refuse_file(loader, path, r);
	for (size_t i = 0; r >= 0 && i < names.count; i++) {
		char file[PATH_MAX];

		if (fnmatch("*.json", listing_name(&names, i), 0) != 0)
			continue;
		snprintf(file, sizeof(file), "%s/%s", path, listing_name(&names, i));
		r = read_file(loader, file, take);
	}
	return r;
}

static int take_standard_event(struct loader *loader, json_t *event)
{
	const char *name = json_string_value(json_object_get(event, "EventName"));

	return name && json_object_set(loader->standard, name, event) < 0 ? -ENOMEM : 0;
}

static json_t *find_standard_event(const struct loader *loader, const char *name)
{
	const char *key;
	json_t *event;

	json_object_foreach (loader->standard, key, event)
		if (strcasecmp(key, name) == 0)
			return event;
	return NULL;
}

static int take_event(struct loader *loader, json_t *event)
{
	const char *reference = json_string_value(json_object_get(event, "ArchStdEvent"));
	json_t *standard = reference ? find_standard_event(loader, reference) : NULL;
	AUTO_CLEAR(table_entry) entry = { 0 };
	struct table_entries *out = loader->out;
	int r;

	if (standard && json_object_update_missing(event, standard) < 0)
		return -ENOMEM;
	r = table_entry_parse(&entry, event, loader->core_pmu, cpuid_is_arm(loader->id));
	if (r <= 0)
		return r;
	if (out->count == TABLE_ENTRY_LIMIT)
		return -E2BIG;
	if (ARRAY_RESERVE(out->entries, out->capacity, out->count + 1) < 0)
		return -ENOMEM;
	out->entries[out->count++] = TAKE(entry, (struct table_entry){ 0 });
	return 0;
}

/* The kernel's rows name a folder each, and the first that matches is the only one. */
static int read_row(struct loader *loader, char *const *row, bool *ret_last)
{
	static const char *const roles[][2] = { { "Core", "cpu_core" },
		                                { "Atom", "cpu_atom" },
		                                { "LowPower_Atom", "cpu_lowpower" } };
	char path[PATH_MAX];

	*ret_last = row[MAP_PATH][0] != '/';
	if (strcmp(row[MAP_KIND], "hybridcore") == 0) {
		loader->core_pmu = row[MAP_CORE_ROLE];
		for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
			if (strcmp(row[MAP_CORE_ROLE], roles[i][0]) == 0)
				loader->core_pmu = roles[i][1];
	} else if (strcmp(row[MAP_KIND], "core") != 0 &&
	           fnmatch("uncore*", row[MAP_KIND], 0) != 0) {
		return 0;
	}
	snprintf(path, sizeof(path), "%s/%s", loader->root, row[MAP_PATH] + !*ret_last);
	return read_path(loader, path, take_event);
}

static int read_map(struct loader *loader, char *text)
{
	bool last = false;
	int r = 0;

	for (unsigned line = 1; r >= 0 && text && !last; line++) {
		char *rest = strsep(&text, "\n"), *row[MAP_COLUMNS], none[] = "";

		rest[strcspn(rest, "\r")] = '\0';
		if (*rest == '#' || !strchr(rest, ','))
			continue;
		for (size_t i = 0; i < MAP_COLUMNS; i++)
			row[i] = strsep(&rest, ",") ?: none;
		r = cpuid_matches(loader->id, row[MAP_PATTERN], loader->error);
		if (r == -EINVAL)
			return error_set(loader->error, -EBADMSG, "%.200s/mapfile.csv:%u: %s",
			                 loader->root, line, loader->error->message);
		if (r > 0)
			r = read_row(loader, row, &last);
	}
	return r < 0 ? r : 0;
}

int table_files_read(const char *folder, const struct cpuid *id, const char *core_pmu,
                     struct table_entries *out, struct error *error)
{
	const char *const roots[] = { cpuid_is_arm(id) ? "/arm64" : "/x86", "" };
	json_auto_t *standard = json_object();
	struct loader loader = { "", id, standard, core_pmu, out, error };
	AUTO_CLEAR(buffer) contents = { 0 };
	char path[PATH_MAX], *text = NULL;
	int r = -ENOENT;

	if (!standard)
		return error_no_memory(error);
	for (size_t i = 0; r == -ENOENT && i < ARRAY_SIZE(roots); i++) {
		snprintf(loader.root, sizeof(loader.root), "%s%s", folder, roots[i]);
		snprintf(path, sizeof(path), "%s/mapfile.csv", loader.root);
		text = read_text(path, &contents, &r);
	}
	if (r == -ENOENT)
		return error_set(error, r, "%.200s has neither %s/mapfile.csv nor mapfile.csv",
		                 folder, roots[0] + 1);
	if (!text)
		return refuse_file(&loader, path, r);
	r = cpuid_is_arm(id) ? read_path(&loader, loader.root, take_standard_event) : 0;
	return r < 0 ? r : read_map(&loader, text);
}

void table_entries_clear(struct table_entries *entries)
{
	for (size_t i = 0; i < entries->count; i++)
		table_entry_clear(&entries->entries[i]);
	free(entries->entries);
	*entries = (struct table_entries){ 0 };
}
