#include "history/describe.h"

#include <math.h>
#include <sys/param.h>

#include "base/text.h"

static json_t *json_text(const char *text)
{
	AUTO_FREE char *valid = text_dup_valid(text);

	return json_string(valid);
}

/* Takes the value. Unlike json_pack()'s optional members, it notices when memory ran out. */
static bool put(json_t *object, const char *name, json_t *value)
{
	return json_object_set_new(object, name, value) == 0;
}

json_t *history_describe_event(const struct layout_event *event, const char *state,
                               const char *reason)
{
	json_auto_t *object =
	        json_pack("{s:o,s:s}", "name", json_text(event->name), "state", state);
	bool scaled = event->unit || event->scale != 1;

	if ((reason && !put(object, "reason", json_text(reason))) ||
	    (event->unit && !put(object, "unit", json_text(event->unit))) ||
	    (scaled && isfinite(event->scale) && !put(object, "scale", json_real(event->scale))) ||
	    (event->keyed && !put(object, "keyed", json_true())) ||
	    (event->histogram && !put(object, "histogram", json_true())))
		return NULL;
	return TAKE_PTR(object);
}

/* As set_config_unit_of(). An expression names only what comes before it. */
static const char *metric_unit(const struct layout *layout, const struct expr *expr)
{
	enum expr_shape shape;
	size_t index = 0;

	while ((shape = expr_shape(expr, &index)) == EXPR_NAME && index >= layout->n_events &&
	       index < layout->n_events + layout->n_metrics)
		expr = layout->metrics[index - layout->n_events].expr;
	return shape == EXPR_SIZE && index < layout->n_events ? layout->events[index].unit : NULL;
}

int history_describe_metrics(json_t *description, const struct layout *layout)
{
	json_auto_t *names = json_array(), *units = json_object();

	for (size_t i = 0; i < layout->n_metrics; i++) {
		const char *unit = metric_unit(layout, layout->metrics[i].expr);
		json_t *name = json_text(layout->metrics[i].name);

		if (json_array_append_new(names, name) < 0 ||
		    (unit &&
		     json_object_set_new(units, json_string_value(name), json_text(unit)) < 0))
			return -ENOMEM;
	}
	if (json_object_set(description, "metrics", names) < 0 ||
	    (json_object_size(units) > 0 && json_object_set(description, "metricUnits", units) < 0))
		return -ENOMEM;
	return 0;
}

json_t *history_describe_layout(const struct layout *layout)
{
	json_auto_t *events = json_array(), *set = NULL;

	for (size_t i = 0; i < layout->n_events; i++)
		if (json_array_append_new(
		            events, history_describe_event(&layout->events[i], "ended", NULL)) < 0)
			return NULL;
	set = json_pack("{s:o,s:s,s:s,s:s,s:I,s:i,s:i,s:O}", "name", json_text(layout->set),
	                "state", "ended", "engine", "none", "by", by_name(layout->by),
	                "intervalUsec", (json_int_t)MIN(layout->interval_usec, INT64_MAX),
	                "historyUsec", 0, "fds", 0, "events", events);
	return history_describe_metrics(set, layout) < 0 ? NULL : TAKE_PTR(set);
}

json_t *history_describe_stored(const struct stored_set *set, const struct history_present *present)
{
	json_auto_t *description = history_describe_layout(set->runs[set->n_runs - 1].layout);

	if (set->keep_usec > 0 &&
	    json_object_set_new(description, "keepUsec",
	                        json_integer((json_int_t)MIN(set->keep_usec, INT64_MAX))) < 0)
		return NULL;
	if (history_describe_kept(description, set, NULL, present) < 0)
		return NULL;
	return TAKE_PTR(description);
}

/* The oldest of something, on the clock as it stands now. `limit` is NULL while there is none. */
struct oldest {
	uint64_t usec;
	const char *limit;
};

struct kept {
	struct oldest sample, tick;
	bool has_ticks;
	uint64_t until_usec;
};

const char *history_limit_name(enum history_limit limit)
{
	static const char *const names[] = {
		[LIMIT_START] = "start",   [LIMIT_KEEP] = "keep", [LIMIT_STORE_MAX] = "store-max",
		[LIMIT_DAMAGE] = "damage", [LIMIT_FILE] = "file",
	};

	return names[limit];
}

static int add_store(struct kept *kept, const struct stored_set *set,
                     const struct history_present *present)
{
	AUTO_FREE int64_t *steps = history_clock_steps(set, present);

	if (!steps)
		return -ENOMEM;
	kept->tick.limit = history_limit_name(set->tick_limit);
	for (size_t i = 0; i < set->n_runs; i++) {
		struct sample_range all = history_run_range(&set->runs[i]);
		const struct sample_range *ticks = &set->runs[i].tiers[TIER_TICKS];

		if (all.n_samples == 0)
			continue;
		if (!kept->sample.limit)
			kept->sample = (struct oldest){ time_add_step(all.since_usec, steps[i]),
				                        history_limit_name(set->limit) };
		if (ticks->n_samples > 0 && !TAKE(kept->has_ticks, true))
			kept->tick.usec = time_add_step(ticks->since_usec, steps[i]);
		kept->until_usec = time_add_step(all.until_usec, steps[i]);
	}
	return 0;
}

/* Whether the store has that tick, or an earlier one, in one of the tiers below `end`. */
static bool reaches_back(const struct stored_set *set, enum tier end, const char *epoch,
                         uint64_t seq)
{
	for (size_t i = 0; set && i < set->n_runs; i++)
		for (enum tier tier = 0; tier < end; tier++)
			if (set->runs[i].tiers[tier].n_samples > 0 &&
			    (set->runs[i].tiers[tier].first_seq <= seq ||
			     strcmp(set->runs[i].layout->epoch, epoch) != 0))
				return true;
	return false;
}

static void add_ring(struct kept *kept, const struct history *ring, const struct stored_set *stored)
{
	static const char *const names[] = {
		[HISTORY_UNCUT] = "start",
		[HISTORY_CUT_BY_AGE] = "history",
		[HISTORY_CUT_BY_SIZE] = "history-max",
	};
	struct history_extent extent;
	struct oldest oldest;

	if (!ring || history_newest_seq(ring) == 0)
		return;
	extent = history_extent(ring);
	oldest = (struct oldest){ extent.since_usec, names[extent.cut] };
	kept->has_ticks = true;
	if (!reaches_back(stored, TIER_COUNT, history_epoch(ring), history_oldest_seq(ring)))
		kept->sample = oldest;
	if (!reaches_back(stored, TIER_TICKS + 1, history_epoch(ring), history_oldest_seq(ring)))
		kept->tick = oldest;
	kept->until_usec = extent.until_usec;
}

static int put_kept(json_t *description, const struct kept *kept)
{
	json_auto_t *object = NULL;

	if (!kept->sample.limit)
		return description ? 0 : -ENOMEM;
	object = json_pack("{s:I,s:I,s:s,s:s}", "sinceUsec", (json_int_t)kept->sample.usec,
	                   "untilUsec", (json_int_t)kept->until_usec, "limit", kept->sample.limit,
	                   "ticksLimit", kept->tick.limit);
	if (kept->has_ticks &&
	    !put(object, "ticksSinceUsec", json_integer((json_int_t)kept->tick.usec)))
		return -ENOMEM;
	return put(description, "kept", TAKE_PTR(object)) ? 0 : -ENOMEM;
}

int history_describe_kept(json_t *description, const struct stored_set *stored,
                          const struct history *ring, const struct history_present *present)
{
	struct kept kept = { 0 };

	if (stored && add_store(&kept, stored, present) < 0)
		return -ENOMEM;
	add_ring(&kept, ring, stored);
	return put_kept(description, &kept);
}

int history_describe_ring_alone(json_t *description, const struct history *ring)
{
	struct kept kept = { 0 };

	add_ring(&kept, ring, NULL);
	if (kept.has_ticks)
		kept.sample.limit = kept.tick.limit = "disk";
	return put_kept(description, &kept);
}
