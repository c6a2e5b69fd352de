#include "event/unknown.h"

#include <limits.h>

#include "base/suggest.h"
#include "event/browse.h"
#include "event/catalog.h"
#include "event/diagnose.h"
#include "event/vendor.h"

struct search {
	struct suggestion nearest;
	/* The name's last part, which may be a tracepoint under the wrong subsystem, or none. */
	const char *leaf;
};

static int consider(void *userdata, const struct event_entry *entry)
{
	struct search *search = userdata;
	const char *slash = strchr(entry->name, '/');
	char alias[NAME_MAX + 1];

	if (slash) {
		snprintf(alias, sizeof(alias), "%.*s", (int)strlen(slash) - 2, slash + 1);
		suggestion_offer(&search->nearest, alias);
	} else if (entry->kind == EVENT_TRACEPOINT &&
	           strcasecmp(strchr(entry->name, ':') + 1, search->leaf) == 0) {
		search->nearest.distance = 0;
		snprintf(search->nearest.hint, sizeof(search->nearest.hint),
		         "; did you mean \"%s\"?", entry->name);
	} else {
		suggestion_offer(&search->nearest, entry->name);
	}
	return 0;
}

int unknown_event(struct event_catalog *catalog, const char *name, struct error *error)
{
	const char *colon = strrchr(name, ':');
	struct search search = { .nearest.word = name, .leaf = colon ? colon + 1 : name };
	unsigned sources = BROWSE_KERNEL | BROWSE_VENDOR;
	const char *problem;

	if (colon && strpbrk(name, "*?["))
		return error_set(error, -ENOENT, "no tracepoint matches \"%.128s\"", name);
	/* Walking the tracepoints is the slow part, and they all have one or the other. */
	if (strpbrk(name, ":_"))
		sources |= BROWSE_TRACEPOINTS;
	if (event_browse(catalog, sources, consider, &search, error) == -ENOMEM)
		return -ENOMEM;
	if (search.nearest.hint[0])
		return error_set(error, -ENOENT, "unknown event \"%.128s\"%s", name,
		                 search.nearest.hint);
	problem = vendor_problem(catalog);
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
