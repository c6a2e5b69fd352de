#include <fnmatch.h>

#include "base/text.h"
#include "event/browse.h"
#include "event/diagnose.h"
#include "output/record.h"
#include "output/table.h"
#include "verbs.h"

#define FIELDS "name,kind,description,reason"

static const struct syntax syntax = {
	.usage = "[--sysfs DIR] [PATTERN]",
	.help = "List the events that this machine knows. PATTERN is a glob on the name, a kind\n"
	        "(hardware, software, tracepoint, scheduler, cgroup, uncore or msr), or any part\n"
	        "of the name or description, in any letter case. Without one, a table has no\n"
	        "tracepoints. The exit status is 1 if nothing matches.\n"
	        "\n"
	        "  --sysfs DIR  read DIR in place of /sys, such as a copy from another machine\n",
	.longs = (const struct option[]){ { "sysfs", required_argument, NULL, 1 }, { 0 } },
	.max_arguments = 1,
};

struct lister {
	enum format format;
	const char *pattern;
	/* Why no hardware event can be counted, or NULL. */
	const char *no_pmu;
	struct table table;
	size_t n_listed, n_hardware, n_left_out;
};

static void lister_clear(struct lister *lister)
{
	table_clear(&lister->table);
}

static bool matches(const struct event_entry *entry, const char *pattern)
{
	if (text_has_wildcard(pattern))
		return fnmatch(pattern, entry->name, FNM_CASEFOLD) == 0;
	for (enum event_kind kind = 0; kind <= EVENT_CGROUP; kind++)
		if (strcasecmp(pattern, event_kind_name(kind)) == 0)
			return entry->kind == kind;
	return strcasestr(entry->name, pattern) || strcasestr(entry->description, pattern);
}

static int list_entry(void *userdata, const struct event_entry *entry)
{
	struct lister *lister = userdata;
	const char *kind = event_kind_name(entry->kind);
	const char *reason = entry->kind == EVENT_CORE ? lister->no_pmu : NULL;

	if (lister->pattern && !matches(entry, lister->pattern))
		return 0;
	if (!lister->pattern && lister->format == FORMAT_TABLE && entry->kind == EVENT_TRACEPOINT) {
		lister->n_left_out++;
		return 0;
	}
	lister->n_listed++;
	lister->n_hardware += entry->kind == EVENT_CORE;
	if (lister->format != FORMAT_TABLE)
		return record_print(lister->format, FIELDS,
		                    json_pack("{so ss so ss*}", "name",
		                              output_json_text(entry->name), "kind", kind,
		                              "description", output_json_text(entry->description),
		                              "reason", reason));
	table_cell(&lister->table, "%s", entry->name);
	table_cell(&lister->table, "%s", kind);
	table_cell(&lister->table, "%s", entry->description);
	return 0;
}

static int conclude(const struct lister *lister, struct event_catalog *catalog)
{
	const char *problem = event_browse_tracefs_problem(catalog);

	output_flush();
	if (lister->n_hardware > 0 && lister->no_pmu)
		complain(0, "hardware events are not counted here: %s", lister->no_pmu);
	if (lister->n_left_out > 0)
		complain(0,
		         "there are also %zu tracepoints; counterctl events tracepoint lists them",
		         lister->n_left_out);
	if (problem)
		complain(0, "no tracepoints are listed: %s", problem);
	if (lister->n_listed == 0)
		return complain(EXIT_FAILURE, "no event matches \"%s\"", lister->pattern);
	return EXIT_SUCCESS;
}

int verb_events(struct options *options, int argc, char **argv)
{
	unsigned sources = BROWSE_KERNEL | BROWSE_TRACEPOINTS;
	AUTO(event_catalog) catalog = NULL;
	AUTO_CLEAR(lister) lister = { 0 };
	const char *sysfs = NULL;
	struct error error;

	while (options_next(options, &syntax, argc, argv) >= 0)
		sysfs = options_directory("--sysfs");
	if (event_catalog_new(sysfs, &catalog) < 0)
		return complain_no_memory();
	lister.format = options->format;
	lister.pattern = argv[optind];
	if (event_lacks_pmu(sysfs))
		lister.no_pmu = event_no_pmu_reason(sysfs);
	/* Hundreds of names that cannot be counted would bury those that can. */
	if (!lister.no_pmu || lister.pattern)
		sources |= BROWSE_VENDOR;

	record_begin(lister.format, FIELDS);
	table_column(&lister.table, "EVENT", ALIGN_LEFT);
	table_column(&lister.table, "KIND", ALIGN_LEFT);
	table_column(&lister.table, "DESCRIPTION", ALIGN_LEFT);
	if (event_browse(catalog, sources, list_entry, &lister, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (lister.format == FORMAT_TABLE && lister.n_listed > 0 &&
	    table_print(&lister.table, stdout) < 0)
		return complain_no_memory();
	return conclude(&lister, catalog);
}
