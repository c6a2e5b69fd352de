#include "set/layout.h"

#include "config/expr_parser.h"

/* Saved in the same word as `by`. It says that each event has a word of SAVED_ flags. */
#define WITH_EVENT_FLAGS 0x100

enum {
	SAVED_KEYED = 1 << 0,
	SAVED_HISTOGRAM = 1 << 1,
};

struct layout *layout_alloc(const char *set, const char *epoch, size_t n_events, size_t n_metrics)
{
	AUTO(layout) layout = calloc(1, sizeof(*layout));

	if (!layout)
		return NULL;
	layout->references = 1;
	layout->set = strdup(set);
	layout->events = calloc(n_events + 1, sizeof(*layout->events));
	layout->metrics = calloc(n_metrics + 1, sizeof(*layout->metrics));
	if (!layout->set || !layout->events || !layout->metrics)
		return NULL;
	snprintf(layout->epoch, sizeof(layout->epoch), "%s", epoch);
	return TAKE_PTR(layout);
}

int layout_add_event(struct layout *layout, const char *name, const char *unit, double scale,
                     bool keyed, bool histogram)
{
	struct layout_event *event = &layout->events[layout->n_events++];

	event->name = strdup(name);
	event->unit = unit ? strdup(unit) : NULL;
	event->scale = scale;
	event->keyed = keyed;
	event->histogram = histogram;
	layout->has_breakdowns |= keyed || histogram;
	return !event->name || (unit && !event->unit) ? -ENOMEM : 0;
}

int layout_add_metric(struct layout *layout, const char *name, const char *text)
{
	size_t n_names = layout->n_events + layout->n_metrics;
	AUTO_FREE const char **names = calloc(n_names + 1, sizeof(*names));
	struct metric_config *metric = &layout->metrics[layout->n_metrics++];

	metric->name = strdup(name);
	metric->text = strdup(text);
	if (!names || !metric->name || !metric->text)
		return -ENOMEM;
	for (size_t i = 0; i < n_names; i++)
		names[i] = i < layout->n_events ? layout->events[i].name
		                                : layout->metrics[i - layout->n_events].name;
	return expr_parse(text, names, n_names, &metric->expr, NULL);
}

int layout_new(const struct set_config *config, const char *epoch, uint64_t generation,
               struct layout **ret)
{
	AUTO(layout) layout = NULL;
	int r = 0;

	layout = layout_alloc(config->name, epoch, config->events.count, config->n_metrics);
	if (!layout)
		return -ENOMEM;
	layout->generation = generation;
	layout->by = config->by;
	layout->interval_usec = config->interval_usec;
	for (size_t i = 0; r == 0 && i < config->events.count; i++) {
		const struct event_spec *event = &config->events.events[i];

		r = layout_add_event(layout, event->name, event->unit, event->scale,
		                     event_spec_is_keyed(event), event_spec_is_histogram(event));
	}
	for (size_t i = 0; r == 0 && i < config->n_metrics; i++)
		r = layout_add_metric(layout, config->metrics[i].name, config->metrics[i].text);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(layout);
	return 0;
}

struct layout *layout_ref(struct layout *layout)
{
	layout->references++;
	return layout;
}

HOT void layout_unref(struct layout *layout)
{
	if (!layout || --layout->references > 0)
		return;
	for (size_t i = 0; i < layout->n_events; i++) {
		free(layout->events[i].name);
		free(layout->events[i].unit);
	}
	for (size_t i = 0; i < layout->n_metrics; i++) {
		free(layout->metrics[i].name);
		free(layout->metrics[i].text);
		expr_free(layout->metrics[i].expr);
	}
	free(layout->events);
	free(layout->metrics);
	free(layout->set);
	free(layout);
}

void layout_save(const struct layout *layout, struct buffer *out)
{
	snapshot_put_string(out, layout->set);
	snapshot_put_string(out, layout->epoch);
	snapshot_put(out, layout->n_events);
	snapshot_put(out, layout->n_metrics);
	snapshot_put(out, layout->generation);
	snapshot_put(out, layout->by | (layout->has_breakdowns ? WITH_EVENT_FLAGS : 0));
	snapshot_put(out, layout->interval_usec);
	for (size_t i = 0; i < layout->n_events; i++) {
		const struct layout_event *event = &layout->events[i];

		snapshot_put_string(out, event->name);
		snapshot_put_string(out, event->unit);
		snapshot_put_double(out, event->scale);
		if (layout->has_breakdowns)
			snapshot_put(out, (event->keyed ? SAVED_KEYED : 0) |
			                          (event->histogram ? SAVED_HISTOGRAM : 0));
	}
	for (size_t i = 0; i < layout->n_metrics; i++) {
		snapshot_put_string(out, layout->metrics[i].name);
		snapshot_put_string(out, layout->metrics[i].text);
	}
}

int layout_load(struct snapshot *in, struct layout **ret)
{
	const char *set = snapshot_get_string(in), *epoch = snapshot_get_string(in);
	size_t n_events = snapshot_get_below(in, EVENT_LIST_LIMIT + 1);
	size_t n_metrics = snapshot_get_count(in);
	AUTO(layout) layout = NULL;
	bool with_flags;
	uint64_t by;
	int r = 0;

	if (!set || !epoch || in->failed)
		return -EBADMSG;
	layout = layout_alloc(set, epoch, n_events, n_metrics);
	if (!layout)
		return -ENOMEM;
	layout->generation = snapshot_get(in);
	by = snapshot_get(in);
	with_flags = by & WITH_EVENT_FLAGS;
	by &= ~(uint64_t)WITH_EVENT_FLAGS;
	if (by > BY_THREAD)
		return -EBADMSG;
	layout->by = (enum by)by;
	layout->interval_usec = snapshot_get(in);
	for (size_t i = 0; r == 0 && i < n_events; i++) {
		const char *name = snapshot_get_string(in), *unit = snapshot_get_string(in);
		double scale = snapshot_get_double(in);
		uint64_t flags = with_flags ? snapshot_get_below(in, SAVED_HISTOGRAM << 1) : 0;

		r = name ? layout_add_event(layout, name, unit, scale, flags & SAVED_KEYED,
		                            flags & SAVED_HISTOGRAM)
		         : -EBADMSG;
	}
	for (size_t i = 0; r == 0 && i < n_metrics; i++) {
		const char *name = snapshot_get_string(in), *text = snapshot_get_string(in);

		r = name && text ? layout_add_metric(layout, name, text) : -EBADMSG;
	}
	if (r < 0 || in->failed)
		return r == -ENOMEM ? r : -EBADMSG;
	*ret = TAKE_PTR(layout);
	return 0;
}
