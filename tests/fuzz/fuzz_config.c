/* The config reader. What it refuses must have a reason, and what it accepts must be usable. */
#include "config/config.h"
#include "fuzz.h"
#include "set/alerts.h"

static void use_set(const struct set_config *set)
{
	AUTO_CLEAR(buffer) saved = { 0 };
	AUTO(layout) layout = NULL;
	AUTO(layout) loaded = NULL;
	struct alerts *alerts;
	struct snapshot in;

	if (set->events.count == 0 || layout_new(set, "epoch", 1, &layout) < 0)
		abort();
	layout_save(layout, &saved);
	in = (struct snapshot){ saved.data, saved.size };
	if (layout_load(&in, &loaded) < 0 || alerts_new(set, NULL, &alerts) < 0)
		abort();
	alerts_free(alerts);
	set_config_identity(set, &saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct event_catalog *catalog;
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(config) config = NULL;
	int r;

	/* Searching this machine's tracepoints for each misspelling would take all the time. */
	if (!catalog && event_catalog_new("/nonexistent", &catalog) < 0)
		abort();
	r = config_parse("fuzz.conf", (const char *)data, size, catalog, &config, &problems);
	if (r != (problems.count > 0 ? -EINVAL : 0))
		abort();
	for (size_t i = 0; i < problems.count; i++)
		if (!problems.problems[i].message[0] || !problems.problems[i].file[0])
			abort();
	for (size_t i = 0; r == 0 && i < config->n_sets; i++)
		use_set(config->sets[i]);
	return 0;
}
