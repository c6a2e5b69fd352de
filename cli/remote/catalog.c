#include "remote/catalog.h"

#include "base/buffer.h"

void catalog_clear(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->n_sets + catalog->n_past_sets; i++)
		free(catalog->sets[i].events);
	free(catalog->sets);
	json_decref(catalog->json);
	*catalog = (struct catalog){ 0 };
}

static int parse_set(struct catalog_set *set, json_t *object)
{
	json_t *events = json_object_get(object, "events"), *kept = json_object_get(object, "kept");

	*set = (struct catalog_set){
		.json = object,
		.name = remote_text(object, "name"),
		.state = remote_text(object, "state"),
		.reason = remote_text(object, "reason"),
		.engine = remote_text(object, "engine"),
		.by = remote_text(object, "by"),
		.interval_usec = remote_number(object, "intervalUsec"),
		.effective_interval_usec = remote_number(object, "effectiveIntervalUsec"),
		.history_usec = remote_number(object, "historyUsec"),
		.keep_usec = remote_number(object, "keepUsec"),
		.kept = { .since_usec = remote_number(kept, "sinceUsec"),
		          .ticks_since_usec = remote_number(kept, "ticksSinceUsec"),
		          .until_usec = remote_number(kept, "untilUsec"),
		          .limit = remote_text(kept, "limit"),
		          .ticks_limit = remote_text(kept, "ticksLimit") },
		.fds = remote_number(object, "fds"),
		.events = calloc(json_array_size(events) + 1, sizeof(*set->events)),
		.n_events = json_array_size(events),
		.metrics = json_object_get(object, "metrics"),
	};
	if (!set->events)
		return -ENOMEM;
	for (size_t i = 0; i < set->n_events; i++) {
		json_t *event = json_array_get(events, i);

		set->events[i] = (struct catalog_event){
			.name = remote_text(event, "name"),
			.state = remote_text(event, "state"),
			.reason = remote_text(event, "reason"),
			.unit = remote_text(event, "unit"),
			.scale = json_number_value(json_object_get(event, "scale")) ?: 1,
			.keyed = json_is_true(json_object_get(event, "keyed")),
			.histogram = json_is_true(json_object_get(event, "histogram")),
		};
	}
	return set->interval_usec > 0 ? 0 : -EBADMSG;
}

/* It takes the reference. */
static int parse_list(struct catalog *catalog, json_t *list)
{
	AUTO_CLEAR(catalog) parsed = { .json = list };
	json_t *sets = json_object_get(parsed.json, "sets");
	json_t *past = json_object_get(parsed.json, "pastSets");
	int r = 0;

	if (!json_is_array(sets))
		return -EBADMSG;
	parsed.sets =
	        calloc(json_array_size(sets) + json_array_size(past) + 1, sizeof(*parsed.sets));
	if (!parsed.sets)
		return -ENOMEM;
	for (size_t i = 0; r == 0 && i < json_array_size(sets); i++)
		r = parse_set(&parsed.sets[parsed.n_sets++], json_array_get(sets, i));
	for (size_t i = 0; r == 0 && i < json_array_size(past); i++)
		r = parse_set(&parsed.sets[parsed.n_sets + parsed.n_past_sets++],
		              json_array_get(past, i));
	if (r < 0)
		return r;
	catalog_clear(catalog);
	*catalog = TAKE(parsed, (struct catalog){ 0 });
	return 0;
}

int catalog_parse(struct catalog *catalog, const struct counterd_reply *reply)
{
	return parse_list(catalog, remote_parameters(reply));
}

int catalog_hold(struct catalog *catalog, json_t *set)
{
	return parse_list(catalog, json_pack("{s:[O]}", "sets", set));
}

int catalog_load(struct catalog *catalog, const char *socket, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	int r = remote_ask(socket, "io.counterd.List", NULL, &reply, error);

	if (r == 0)
		r = remote_check_reply(reply, socket, error);
	return r ?: remote_check(catalog_parse(catalog, reply), socket, error);
}

static const struct catalog_set *find(const struct catalog *catalog, const char *name, size_t n,
                                      struct error *error)
{
	json_auto_t *candidates = json_array();

	for (size_t i = 0; i < n; i++) {
		if (strcmp(catalog->sets[i].name, name) == 0)
			return &catalog->sets[i];
		json_array_append(candidates, catalog->sets[i].json);
	}
	remote_no_such_set(candidates, name, error);
	return NULL;
}

const struct catalog_set *catalog_find(const struct catalog *catalog, const char *name,
                                       struct error *error)
{
	const struct catalog_set *set = find(catalog, name, catalog->n_sets, error);

	if (!set && catalog_find_recorded(catalog, name, NULL))
		error_format(error,
		             "the set \"%s\" is no longer in the config; counterctl history still "
		             "has its past",
		             name);
	return set;
}

const struct catalog_set *catalog_find_recorded(const struct catalog *catalog, const char *name,
                                                struct error *error)
{
	return find(catalog, name, catalog->n_sets + catalog->n_past_sets, error);
}

const struct catalog_set *catalog_load_set(struct catalog *catalog, const char *socket,
                                           const char *name, struct error *error)
{
	return catalog_load(catalog, socket, error) < 0 ? NULL : catalog_find(catalog, name, error);
}

const struct catalog_event *catalog_event(const struct catalog_set *set, const char *name)
{
	static const struct catalog_event plain = { "", "", "", "", 1 };

	for (size_t i = 0; set && i < set->n_events; i++)
		if (strcmp(set->events[i].name, name) == 0)
			return &set->events[i];
	return &plain;
}

const char *catalog_metric(const struct catalog_set *set, size_t index)
{
	return set ? json_string_value(json_array_get(set->metrics, index)) : NULL;
}

const char *catalog_metric_unit(const struct catalog_set *set, const char *name)
{
	return set ? remote_text(json_object_get(set->json, "metricUnits"), name) : "";
}

bool catalog_set_is_opened(const struct catalog_set *set)
{
	return json_is_object(json_object_get(set->json, "owner"));
}

bool catalog_set_has_history(const struct catalog_set *set)
{
	return set->history_usec > 0 || set->keep_usec > 0 || set->kept.until_usec > 0;
}

bool catalog_set_has_failed(const struct catalog_set *set)
{
	return strcmp(set->state, "failed") == 0;
}

bool catalog_set_is_unmatched(const struct catalog_set *set)
{
	return strcmp(set->state, "unmatched") == 0;
}

bool catalog_event_is_uncounted(const struct catalog_event *event)
{
	return strcmp(event->state, "unsupported") == 0 || strcmp(event->state, "denied") == 0 ||
	       strcmp(event->state, "failed") == 0 || strcmp(event->state, "unscheduled") == 0;
}
