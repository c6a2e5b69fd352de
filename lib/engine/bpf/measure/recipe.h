/* What the programs are to be told, to measure one event for the rows of some sets. */
#pragma once

#include "config/set_config.h"
#include "engine/bpf/measure/filter.h"

/* Start from { 0 }. */
struct recipe {
	/* Held. The event is one of the config's. */
	struct set_config *config;
	const struct event_spec *event;
	struct measure_spec spec;
	struct filter_program filter;
};

/* Makes no change in the kernel. -EOPNOTSUPP, and why, if the set cannot have the event. */
int recipe_init(struct recipe *recipe, struct set_config *config, const struct event_spec *event,
                struct error *why);
void recipe_clear(struct recipe *recipe);

/* Equal for two recipes whose cells are the same. */
int recipe_identity(const struct recipe *recipe, uint64_t *ret);

/* Whether the programs note an owner at one time, and add to its cells at another. */
static inline bool recipe_recalls_owners(const struct recipe *recipe)
{
	return recipe->spec.pairing > PAIRING_CALL || recipe->spec.owner_rule == OWNED_BY_SUBMITTER;
}

static inline size_t recipe_cell_size(const struct recipe *recipe)
{
	return sizeof(struct cell) + recipe->spec.text_size;
}
