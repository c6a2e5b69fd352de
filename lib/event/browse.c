#include "event/browse.h"

#include <limits.h>

#include "event/builtin.h"
#include "event/catalog.h"
#include "event/generic.h"
#include "event/tracepoint.h"
#include "event/vendor.h"

static int browse_alias(const struct pmu *pmu, int name_length, const char *name,
                        event_browse_fn callback, void *userdata)
{
	AUTO_CLEAR(pmu_alias) alias = { 0 };
	char text[2 * NAME_MAX + 3], description[512];
	int r = pmu_read_alias(pmu, name, &alias);

	/* One that sysfs describes badly must not hide the rest. */
	if (r < 0)
		return r == -ENOMEM ? r : 0;
	snprintf(text, sizeof(text), "%.*s/%s/", name_length, pmu->name, name);
	snprintf(description, sizeof(description), "%s%s%s", alias.terms, alias.unit ? "; in " : "",
	         alias.unit ?: "");
	return callback(userdata, &(struct event_entry){ text, pmu->kind, description });
}

/* The boxes of an uncore PMU appear once, under the name that sums them. */
static int browse_pmu(const struct pmu_list *list, size_t index, event_browse_fn callback,
                      void *userdata)
{
	const struct pmu *pmu = &list->pmus[index];
	AUTO_CLEAR(listing) names = { 0 };
	size_t length = strlen(pmu->name);
	int r;

	if (pmu_refusal(pmu) || (index > 0 && pmu_are_boxes(pmu, pmu - 1)))
		return 0;
	if (index + 1 < list->count && pmu_are_boxes(pmu, pmu + 1))
		length = pmu_family_length(pmu->name);
	r = pmu_list_aliases(pmu, &names);
	for (size_t i = 0; r >= 0 && i < names.count; i++)
		r = browse_alias(pmu, (int)length, listing_name(&names, i), callback, userdata);
	return r;
}

int event_browse(struct event_catalog *catalog, unsigned sources, event_browse_fn callback,
                 void *userdata, struct error *error)
{
	int r = event_catalog_load(catalog, error);

	if (r < 0)
		return r;
	if (sources & BROWSE_KERNEL) {
		r = generic_browse(callback, userdata);
		if (r >= 0)
			r = builtin_browse(callback, userdata);
		for (size_t i = 0; r >= 0 && i < catalog->pmus.count; i++)
			r = browse_pmu(&catalog->pmus, i, callback, userdata);
	}
	if (r >= 0 && sources & BROWSE_VENDOR) {
		r = event_catalog_load_table(catalog, error);
		if (r < 0)
			return r;
		r = event_table_browse(&catalog->table, &catalog->pmus, callback, userdata);
		if (r >= 0)
			r = vendor_browse(catalog, callback, userdata);
	}
	if (r >= 0 && sources & BROWSE_TRACEPOINTS)
		r = tracepoint_browse(catalog, "*:*", callback, userdata);
	return r < 0 ? error_set(error, r, "cannot list the events: %s", strerror(-r)) : 0;
}

const char *event_browse_tracefs_problem(struct event_catalog *catalog)
{
	if (tracefs_open(&catalog->tracefs, catalog->sysfs, NULL) < 0)
		return "tracefs cannot be opened";
	return catalog->tracefs.fd < 0 ? catalog->tracefs.why.message : NULL;
}
