#include "event/tracepoint.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "event/catalog.h"
#include "event/spec.h"

#define NAME_SIZE (2 * NAME_MAX + sizeof("//id"))
#define FORMAT_LIMIT (1 << 20)

static int read_file(struct event_catalog *catalog, const char *name, const char *file,
                     struct buffer *out)
{
	int subsystem = (int)strcspn(name, ":");
	char path[PATH_MAX];
	int r;

	if (!name[subsystem] || name[0] == '.' || name[subsystem + 1] == '.')
		return -ENOENT;
	snprintf(path, sizeof(path), "%.*s/%s/%s", subsystem, name, name + subsystem + 1, file);
	r = file_read(catalog->tracefs.fd, path, FORMAT_LIMIT, out);
	return r == -ENOTDIR || r == -ENAMETOOLONG ? -ENOENT : r;
}

int tracepoint_read_format(struct event_catalog *catalog, const char *name,
                           struct tracepoint_format *format, struct error *error)
{
	AUTO_CLEAR(buffer) text = { 0 };
	int r = tracefs_open(&catalog->tracefs, catalog->sysfs, NULL)
	                ?: read_file(catalog, name, "format", &text)
	                ?: tracepoint_format_parse(format, name, text.data);

	if (r < 0)
		return error_set(error, r, "cannot read the fields of %s: %s", name, strerror(-r));
	return 0;
}

static int read_id(struct event_catalog *catalog, const char *name, uint64_t *ret)
{
	AUTO_CLEAR(buffer) text = { 0 };
	int r = read_file(catalog, name, "id", &text);

	if (r < 0)
		return r;
	text.data[strcspn(text.data, "\n")] = '\0';
	return number_parse(text.data, 10, ret) < 0 ? -EBADMSG : 0;
}

/* Returns 1 if the event was defined at run time or is one of ftrace's own records, else 0. */
static int is_dynamic(struct event_catalog *catalog, const char *name)
{
	static const char *const subsystems[] = {
		"ftrace:*",
		"synthetic:*",
		"user_events*:*",
		"eprobes:*",
	};
	int subsystem = (int)strcspn(name, ":");
	AUTO_CLEAR(buffer) text = { 0 };
	char entry[NAME_SIZE];
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(subsystems); i++)
		if (fnmatch(subsystems[i], name, 0) == 0)
			return 1;
	/* A probe can have any subsystem. It is listed like "p:SUBSYSTEM/NAME /bin/sh:0x4f0". */
	snprintf(entry, sizeof(entry), ":%.*s/%s ", subsystem, name, name + subsystem + 1);
	r = file_read(catalog->tracefs.fd, "../dynamic_events", FORMAT_LIMIT, &text);
	if (r >= 0 || r == -ENOMEM)
		return r < 0 ? r : !!strstr(text.data, entry);
	/* Where only the events directory is mounted, a probe's first field gives it away. */
	text.size = 0;
	r = read_file(catalog, name, "format", &text);
	if (r < 0)
		return r == -ENOMEM ? r : 0;
	return !!strstr(text.data, " __probe_");
}

static int browse_subsystem(int fd, const char *subsystem, const char *pattern,
                            event_browse_fn callback, void *userdata)
{
	AUTO_CLEAR(listing) names = { 0 };
	int r = listing_read(&names, fd, "%s", subsystem);

	/* Beside the subsystems lie files such as `enable`, as they do beside the tracepoints. */
	if (r == -ENOTDIR || r == -ENOENT)
		return 0;
	for (size_t i = 0; r >= 0 && i < names.count; i++) {
		char name[NAME_SIZE];

		if (names.entries[i]->d_type == DT_REG ||
		    fnmatch(pattern, listing_name(&names, i), 0) != 0)
			continue;
		/* Most of ftrace's own records have no id, and are no events. */
		snprintf(name, sizeof(name), "%s/%s/id", subsystem, listing_name(&names, i));
		if (strcmp(subsystem, "ftrace") == 0 && faccessat(fd, name, F_OK, AT_EACCESS) < 0)
			continue;
		snprintf(name, sizeof(name), "%s:%s", subsystem, listing_name(&names, i));
		r = callback(userdata, &(struct event_entry){ name, EVENT_TRACEPOINT, "" });
	}
	return r;
}

int tracepoint_browse(struct event_catalog *catalog, const char *pattern, event_browse_fn callback,
                      void *userdata)
{
	size_t length = strcspn(pattern, ":");
	AUTO_FREE char *subsystem = strndup(pattern, length);
	AUTO_CLEAR(listing) names = { 0 };
	int r = subsystem ? tracefs_open(&catalog->tracefs, catalog->sysfs, NULL) : -ENOMEM;

	if (r < 0 || catalog->tracefs.fd < 0)
		return r;
	r = listing_read(&names, catalog->tracefs.fd, ".");
	for (size_t i = 0; r >= 0 && i < names.count; i++)
		if (fnmatch(subsystem, listing_name(&names, i), 0) == 0)
			r = browse_subsystem(catalog->tracefs.fd, listing_name(&names, i),
			                     pattern + length + 1, callback, userdata);
	return r;
}

struct expansion {
	struct event_catalog *catalog;
	struct event_list *list;
	struct error *error;
};

static int add_event(const struct expansion *expansion, const char *name, struct event_spec **ret)
{
	int r = event_list_add(expansion->list, EVENT_TRACEPOINT, ret, expansion->error);

	return r < 0 ? r : event_string_set(&(*ret)->tracepoint, expansion->error, "%s", name);
}

static int add_unavailable(const struct expansion *expansion, const char *name, const char *reason,
                           bool denied)
{
	struct event_spec *event;
	int r = add_event(expansion, name, &event);

	if (r < 0)
		return r;
	event->denied = denied;
	return event_spec_set_unavailable(event, reason, expansion->error);
}

static int add_match(void *userdata, const struct event_entry *entry)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT };
	const struct expansion *expansion = userdata;
	struct event_spec *event;
	uint64_t id;
	int r = read_id(expansion->catalog, entry->name, &id);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	attr.config = id;
	r = add_event(expansion, entry->name, &event);
	if (r >= 0)
		r = is_dynamic(expansion->catalog, entry->name);
	if (r < 0)
		return r;
	event->dynamic = r;
	return event_spec_add_part(event, "tracepoint", &attr, NULL, expansion->error);
}

int tracepoint_resolve(struct event_catalog *catalog, const char *pattern, struct event_list *list,
                       struct error *error)
{
	struct expansion expansion = { catalog, list, error };
	struct tracefs *tracefs = &catalog->tracefs;
	size_t first = list->count;
	int r = tracefs_open(tracefs, catalog->sysfs, error);

	if (r < 0)
		return r;
	if (tracefs->fd < 0)
		return add_unavailable(&expansion, pattern, tracefs->why.message, tracefs->denied);
	if (text_has_wildcard(pattern))
		r = tracepoint_browse(catalog, pattern, add_match, &expansion);
	else
		r = add_match(&expansion, &(struct event_entry){ .name = pattern });
	if (r == -EACCES || r == -EPERM) {
		event_list_truncate(list, first);
		return add_unavailable(&expansion, pattern, TRACEFS_UNREADABLE, true);
	}
	if (r < 0 && r != -E2BIG)
		return error_set(error, r, "cannot read %s in tracefs: %s", pattern, strerror(-r));
	return r == 0 && list->count == first ? -ENOENT : r;
}
