#include "event/quirks.h"

#include <fnmatch.h>

#include "event/catalog.h"
#include "event/pmu_event.h"
#include "event/spec.h"

/* Intel's event select and unit mask. */
#define CODE_BITS 0xffff
#define FIRST_TOPDOWN_METRIC 0x8000
#define LAST_TOPDOWN_METRIC 0x8700

/* RAPL reports 2^-32 J, and meters no finer than 2^-16. In 2^-20, 63 bits last centuries. */
#define ENERGY_SHIFT 12

/* The same codes mean other things to other PMUs, so sysfs has to name them. */
static int is_alias(struct event_catalog *catalog, const struct pmu *pmu, const char *name,
                    uint64_t code)
{
	struct perf_event_attr attr;
	int r = pmu_event_encode_alias(catalog, pmu, name, &attr);

	if (r < 0)
		return r == -ENOMEM ? r : 0;
	return (attr.config & CODE_BITS) == code;
}

static int find_topdown_role(struct event_catalog *catalog, const struct pmu *pmu,
                             struct event_part *part)
{
	uint64_t code = part->attr.config & CODE_BITS;
	bool metric = code >= FIRST_TOPDOWN_METRIC && code <= LAST_TOPDOWN_METRIC && !(code & 0xff);
	int r = metric || code == TOPDOWN_SLOTS_CONFIG
	                ? is_alias(catalog, pmu, "slots", TOPDOWN_SLOTS_CONFIG)
	                : 0;

	if (r > 0)
		part->topdown = metric ? TOPDOWN_METRIC : TOPDOWN_SLOTS;
	return r;
}

static int apply_to_core(struct event_catalog *catalog, struct event_spec *event,
                         struct event_part *part, struct error *error)
{
	const struct pmu *pmu = pmu_list_find(&catalog->pmus, part->pmu);
	int r;

	if (!pmu || (part->attr.type < PERF_TYPE_MAX && part->attr.type != PERF_TYPE_RAW))
		return 0;
	r = find_topdown_role(catalog, pmu, part);
	/* Intel's load latency facility looks at a few loads, and only for a sampling event. */
	if (r == 0)
		r = is_alias(catalog, pmu, "mem-loads", part->attr.config & CODE_BITS);
	if (r < 0)
		return error_no_memory(error);
	if (r == 0 || part->topdown)
		return 0;
	return event_spec_set_unavailable(
	        event,
	        "it counts only while loads are sampled, and would read 0; "
	        "use L1-dcache-loads",
	        error);
}

static bool is_energy(const struct event_spec *event)
{
	return event->kind == EVENT_UNCORE && event->n_parts > 0 &&
	       fnmatch("power?(_core)", event->parts[0].pmu, FNM_EXTMATCH) == 0 &&
	       strcmp(event->unit ?: "Joules", "Joules") == 0;
}

int quirks_apply(struct event_catalog *catalog, struct event_spec *event, struct error *error)
{
	int r = 0;

	if (is_energy(event)) {
		event->shift = ENERGY_SHIFT;
		event->scale *= 1 << ENERGY_SHIFT;
	}
	for (size_t i = 0; r == 0 && event->kind == EVENT_CORE && i < event->n_parts; i++)
		r = apply_to_core(catalog, event, &event->parts[i], error);
	return r;
}
