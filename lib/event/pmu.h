/* The PMUs that sysfs describes, with their formats and their named events, called aliases. */
#pragma once

#include <stdint.h>

#include "event/event.h"
#include "event/listing.h"

struct pmu {
	const char *name;
	char *path;
	uint32_t type;
	enum event_kind kind;
	/* A CPU's own PMU, which has the generic hardware events. */
	bool core;
	/* It would be one, but has no CPUs. Linux has cpu_atom even where there are no E-cores. */
	bool vacant;
	/* As in struct event_part. */
	struct cpu_map *cpus;
};

/*
 * Stands in where sysfs shows no core PMU, so that a vendor's name is as well known there as
 * `cycles`. It has no path and no aliases, and the fields that all x86 processors agree on.
 */
extern const struct pmu pmu_absent_core;

/* Start from { 0 }. */
struct pmu_list {
	struct pmu *pmus;
	size_t count;
	/* More than one makes a hybrid machine. */
	size_t n_core;
};

/* A sysfs without PMUs gives an empty list. */
int pmu_list_read(struct pmu_list *list, const char *sysfs, struct error *error);
void pmu_list_clear(struct pmu_list *list);
const struct pmu *pmu_list_find(const struct pmu_list *list, const char *name);

/* "uncore_imc_0" answers to "imc_0", "uncore_imc", "imc", and to globs on its name. */
bool pmu_matches(const struct pmu *pmu, const char *pattern);

/* The length of a name without the number of its box: 10 for "uncore_imc_0". */
size_t pmu_family_length(const char *name);

/* Whether the two are boxes of one uncore PMU. */
bool pmu_are_boxes(const struct pmu *a, const struct pmu *b);

/* Why this PMU cannot be counted through pmu/terms/, or NULL. */
const char *pmu_refusal(const struct pmu *pmu);

#define PMU_CONFIG_WORDS 3

/* Where a term's value goes: into these bits of config, config1 or config2, lowest bit first. */
struct pmu_format {
	unsigned word;
	uint64_t mask;
};

/* Each word is a term too. -ENOENT if there is no such term, and -EBADMSG if it lies elsewhere. */
int pmu_read_format(const struct pmu *pmu, const char *term, struct pmu_format *ret);

/* Start from { 0 }. */
struct pmu_alias {
	char *terms;
	char *unit;
	double scale;
	/* It reads a level, such as memory in use, and does not add up. */
	bool snapshot;
};

/* Letter case is free. -ENOENT if there is none of that name. */
int pmu_read_alias(const struct pmu *pmu, const char *name, struct pmu_alias *alias);
void pmu_alias_clear(struct pmu_alias *alias);

/* Both give an empty listing for a PMU that has none. */
int pmu_list_aliases(const struct pmu *pmu, struct listing *listing);
int pmu_list_formats(const struct pmu *pmu, struct listing *listing);
