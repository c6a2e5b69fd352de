#include "event/unknown.h"

#include "base/directory.h"
#include "base/suggest.h"
#include "base/text.h"
#include "event/browse.h"
#include "event/catalog.h"
#include "event/diagnose.h"
#include "event/vendor.h"

static int remember(void *userdata, const struct event_entry *entry)
{
	const char *slash = strchr(entry->name, '/');
	struct buffer *names = userdata;

	/* An alias may be written without its PMU. */
	if (slash)
		buffer_add(names, slash + 1, strlen(slash) - 2);
	else
		buffer_add_string(names, entry->name);
	buffer_add_char(names, '\0');
	return names->failed ? -ENOMEM : 0;
}

/* A walk takes milliseconds, and a config for many machines has many names that this one lacks. */
static int list_once(struct event_catalog *catalog, unsigned sources, struct buffer *names)
{
	if (names->size > 0 || event_browse(catalog, sources, remember, names, NULL) != -ENOMEM)
		return 0;
	buffer_clear(names);
	return -ENOMEM;
}

static void offer_all(struct suggestion *nearest, const struct buffer *names)
{
	for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1)
		suggestion_offer(nearest, names->data + at);
}

/* The name's last part may be a tracepoint under the wrong subsystem, or under none. */
static void offer_leaf(struct suggestion *nearest, const struct buffer *tracepoints)
{
	const char *colon = strrchr(nearest->word, ':'), *leaf = colon ? colon + 1 : nearest->word;

	for (size_t at = 0; at < tracepoints->size; at += strlen(tracepoints->data + at) + 1)
		if (strcasecmp(strchr(tracepoints->data + at, ':') + 1, leaf) == 0)
			snprintf(nearest->hint, sizeof(nearest->hint), "; did you mean \"%s\"?",
			         tracepoints->data + at);
}

static bool is_topdown(const char *name)
{
	return strcmp(name, "slots") == 0 || strncmp(name, "topdown-", strlen("topdown-")) == 0;
}

int unknown_event(struct event_catalog *catalog, const char *name, struct error *error)
{
	struct suggestion nearest = { .word = name };
	const char *problem = NULL;

	if (strchr(name, ':') && text_has_wildcard(name))
		return error_set(error, -ENOENT, "no tracepoint matches \"%.128s\"", name);
	if (list_once(catalog, BROWSE_KERNEL | BROWSE_VENDOR, &catalog->names) < 0)
		return error_no_memory(error);
	offer_all(&nearest, &catalog->names);
	/* Tracepoints are the most, and they all have one or the other. */
	if (strpbrk(name, ":_")) {
		if (list_once(catalog, BROWSE_TRACEPOINTS, &catalog->tracepoint_names) < 0)
			return error_no_memory(error);
		offer_all(&nearest, &catalog->tracepoint_names);
		offer_leaf(&nearest, &catalog->tracepoint_names);
	}
	if (nearest.hint[0])
		return error_set(error, -ENOENT, "unknown event \"%.128s\"%s", name, nearest.hint);
	if (is_topdown(name))
		return error_set(
		        error, -ENOENT,
		        "unknown event \"%.128s\": this machine lacks that top-down counter, "
		        "as most virtual ones do; `use = topdown` and stat --topdown do without it",
		        name);
	if (catalog->table.problem.message[0])
		problem = catalog->table.problem.message;
	else if (catalog->table.all.count == 0)
		problem = vendor_problem(catalog);
	/* libpfm4 lacks most names of recent processors. */
	if (!problem && catalog->table.all.count == 0 && strchr(name, '.'))
		return error_set(error, -ENOENT,
		                 "unknown event \"%.128s\"; for a vendor's name, copy the kernel's "
		                 "tools/perf/pmu-events/arch folder to %s/events",
		                 name, config_directory());
	return error_set(error, -ENOENT,
	                 "unknown event \"%.128s\"; `counterctl events` lists those of this "
	                 "machine%s%s",
	                 name, problem ? ", but vendors' names are missing: " : "", problem ?: "");
}

int unknown_pmu(struct event_catalog *catalog, const char *name, struct error *error)
{
	struct suggestion nearest = { .word = name };
	const struct pmu_list *list = &catalog->pmus;
	AUTO_CLEAR(buffer) cores = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		suggestion_offer(&nearest, list->pmus[i].name);
		if (list->pmus[i].core)
			buffer_printf(&cores, "%s%s", cores.size ? " and " : "",
			              list->pmus[i].name);
	}
	if (strncmp(name, "cpu", 3) == 0 || strncmp(name, "armv", 4) == 0) {
		if (list->n_core == 0)
			return error_set(error, -ENOENT, "unknown PMU \"%.128s\": %s", name,
			                 event_no_pmu_reason(catalog->sysfs));
		if (!nearest.hint[0])
			return error_set(error, -ENOENT,
			                 "unknown PMU \"%.128s\"; this machine's CPUs have %s",
			                 name, buffer_string(&cores) ?: "others");
	}
	return error_set(error, -ENOENT, "unknown PMU \"%.128s\"%s", name,
	                 nearest.hint[0] ? nearest.hint
	                                 : "; this machine's are in /sys/bus/event_source/devices");
}
