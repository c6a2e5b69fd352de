/* An event list and, after a line break, a filter for its events; against the tree in sysfs/. */
#include <assert.h>

#include "event/event.h"
#include "fuzz.h"

static void check(const struct event_list *list)
{
	AUTO_CLEAR(buffer) identity = { 0 };

	assert(list->count <= EVENT_LIST_LIMIT);
	for (size_t i = 0; i < list->count; i++) {
		const struct event_spec *event = &list->events[i];

		assert(*event->name && *event->text && event->scale > 0);
		assert(event->group <= list->n_groups);
		assert(event->n_parts > 0 || event->unavailable || event->kind == EVENT_WALL_TIME ||
		       event->kind == EVENT_CPU_WAIT || event->kind == EVENT_CGROUP);
		assert(event->measure || event->kind != EVENT_CPU_WAIT);
		event_spec_identity(event, &identity);
	}
}

/* Only the tree's own files are to be read, so a uprobe may name none by a path. */
static bool has_path(const char *text)
{
	const char *probe = strstr(text, "probe:");

	return probe && strchr(probe, '/');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct event_catalog *catalog;
	AUTO_FREE char *text = strndup((const char *)data, size);
	AUTO_CLEAR(event_list) list = { 0 };
	struct error error = { "" };
	char *filter = text;

	if (!catalog && event_catalog_new("tests/fuzz/sysfs", &catalog) < 0)
		abort();
	if (!text || has_path(text))
		return 0;
	if (event_list_parse(&list, catalog, strsep(&filter, "\n"), &error) < 0)
		assert(list.count == 0 && error.message[0]);
	for (size_t i = 0; i < list.count; i++) {
		if (filter && event_spec_set_filter(&list.events[i], catalog, filter, &error) < 0)
			assert(!list.events[i].filter && error.message[0]);
		event_spec_restrict(&list.events[i], "u", NULL);
	}
	check(&list);
	return 0;
}
