/*
 * The columns of a set's samples in one generation: all that is needed to print or merge them, so
 * that history can outlive the config it was counted under. Immutable, and counted by reference,
 * so threads may share one.
 */
#pragma once

#include "base/snapshot.h"
#include "config/set_config.h"

#define EPOCH_SIZE 33

struct layout_event {
	char *name;
	/* NULL for a plain count. */
	char *unit;
	double scale;
	/* Its values have parts, and buckets. */
	bool keyed;
	bool histogram;
};

struct layout {
	_Atomic unsigned references;
	char *set;
	char epoch[EPOCH_SIZE];
	uint64_t generation;
	enum by by;
	uint64_t interval_usec;
	struct layout_event *events;
	size_t n_events;
	/* Some event is keyed or a histogram. */
	bool has_breakdowns;
	struct metric_config *metrics;
	size_t n_metrics;
};

int layout_new(const struct set_config *config, const char *epoch, uint64_t generation,
               struct layout **ret);
struct layout *layout_ref(struct layout *layout);
void layout_unref(struct layout *layout);
DEFINE_AUTO(layout, layout_unref)

/* For two layouts of one set. A sample from history has its own, equal to the live one. */
static inline bool layout_equal(const struct layout *a, const struct layout *b)
{
	return a == b || (a->generation == b->generation && a->n_events == b->n_events &&
	                  a->n_metrics == b->n_metrics && strcmp(a->epoch, b->epoch) == 0);
}

/*
 * For decoders: a layout with room for that many events and metrics, or NULL. Add all the events
 * first, and fill in the rest before it is shared. After a failure it can only be freed.
 */
struct layout *layout_alloc(const char *set, const char *epoch, size_t n_events, size_t n_metrics);
int layout_add_event(struct layout *layout, const char *name, const char *unit, double scale,
                     bool keyed, bool histogram);
int layout_add_metric(struct layout *layout, const char *name, const char *text);

void layout_save(const struct layout *layout, struct buffer *out);

/* -EBADMSG if it is damaged. */
int layout_load(struct snapshot *in, struct layout **ret);
