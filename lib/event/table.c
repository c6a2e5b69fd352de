#include "event/table.h"

#include <limits.h>

#include "base/directory.h"

static int compare_entries(const void *left, const void *right)
{
	const struct table_entry *a = left, *b = right;

	return strcasecmp(a->name, b->name);
}

/* Arm's big and little cores are processors of their own. Intel's share one id and one table. */
static int read_entries(struct event_table *table, const char *folder, const char *sysfs,
                        const struct pmu_list *pmus, struct cpuid *id)
{
	int r = cpuid_read(sysfs, 0, id, &table->problem);

	if (r < 0)
		return r;
	if (!cpuid_is_arm(id) || pmus->n_core < 2)
		return table_files_read(folder, id, NULL, &table->all, &table->problem);
	for (size_t i = 0; r >= 0 && i < pmus->count; i++) {
		const struct pmu *pmu = &pmus->pmus[i];

		if (pmu->core && pmu->cpus && pmu->cpus->count > 0)
			r = cpuid_read(sysfs, pmu->cpus->cpus[0], id, &table->problem)
			            ?: table_files_read(folder, id, pmu->name, &table->all,
			                                &table->problem);
	}
	return r;
}

static int load(struct event_table *table, const char *sysfs, const struct pmu_list *pmus)
{
	const char *chosen = secure_getenv("COUNTERD_EVENT_DIR");
	char folder[PATH_MAX];
	struct cpuid id;
	int r;

	if (chosen && *chosen) {
		snprintf(folder, sizeof(folder), "%s", chosen);
	} else {
		snprintf(folder, sizeof(folder), "%s/events", config_directory());
		if (access(folder, F_OK) < 0)
			return 0;
	}
	r = read_entries(table, folder, sysfs, pmus, &id);
	if (r < 0)
		table_entries_clear(&table->all);
	else if (table->all.count == 0)
		error_format(&table->problem, "%.200s has no table for this processor, %s", folder,
		             id.text);
	else
		qsort(table->all.entries, table->all.count, sizeof(*table->all.entries),
		      compare_entries);
	/* A folder for other machines alone is no mistake on this one. */
	return r == -ENOENT ? 0 : r;
}

int event_table_load(struct event_table *table, const char *sysfs, const struct pmu_list *pmus,
                     struct error *error)
{
	if (!table->loaded) {
		table->problem.message[0] = '\0';
		table->error = load(table, sysfs, pmus);
		table->loaded = table->error != -ENOMEM && table->error != -EMFILE;
	}
	return table->error < 0 ? error_set(error, table->error, "%s", table->problem.message) : 0;
}

void event_table_clear(struct event_table *table)
{
	table_entries_clear(&table->all);
}

static bool is_for(const struct table_entry *entry, const struct pmu *pmu)
{
	if (!entry->pmu)
		return pmu->core;
	/* A hybrid processor that shows only its P-cores, as to a guest, has a plain "cpu". */
	return pmu_matches(pmu, entry->pmu) ||
	       (strcmp(entry->pmu, "cpu_core") == 0 && strcmp(pmu->name, "cpu") == 0);
}

const struct table_entry *event_table_find(const struct event_table *table, const char *name,
                                           const struct pmu *pmu)
{
	const struct table_entry key = { (char *)name }, *first = table->all.entries, *entry;

	entry = first ? bsearch(&key, first, table->all.count, sizeof(key), compare_entries) : NULL;
	if (!entry)
		return NULL;
	while (entry > first && compare_entries(&key, entry - 1) == 0)
		entry--;
	for (; entry < first + table->all.count && compare_entries(&key, entry) == 0; entry++)
		if (!pmu || is_for(entry, pmu))
			return entry;
	return NULL;
}

/* The PMU that it would count on, or NULL. */
static const struct pmu *find_pmu(const struct table_entry *entry, const struct pmu_list *pmus)
{
	for (size_t i = 0; i < pmus->count; i++)
		if (is_for(entry, &pmus->pmus[i]))
			return &pmus->pmus[i];
	return pmus->n_core == 0 && is_for(entry, &pmu_absent_core) ? &pmu_absent_core : NULL;
}

int event_table_browse(const struct event_table *table, const struct pmu_list *pmus,
                       event_browse_fn callback, void *userdata)
{
	const char *last = "";
	int r = 0;

	for (size_t i = 0; r >= 0 && i < table->all.count; i++) {
		const struct table_entry *entry = &table->all.entries[i];
		const struct pmu *pmu = entry->terms ? find_pmu(entry, pmus) : NULL;

		if (pmu && strcasecmp(TAKE(last, entry->name), entry->name) != 0)
			r = callback(userdata, &(struct event_entry){ entry->name, pmu->kind,
			                                              entry->description });
	}
	return r;
}
