#include "api/query.h"

static json_t *describe_event(const struct set *set, size_t index)
{
	const struct layout_event *event = &set_layout(set)->events[index];
	struct event_status status = set_event_status(set, index);
	bool scaled = event->unit || event->scale != 1;

	return json_pack("{s:o,s:s,s:o*,s:o*,s:o*,s:o*,s:o*}", "name", api_json_text(event->name),
	                 "state", status.state, "reason", api_json_text(status.reason), "unit",
	                 api_json_text(event->unit), "scale",
	                 scaled ? json_real(event->scale) : NULL, "keyed",
	                 event->keyed ? json_true() : NULL, "histogram",
	                 event->histogram ? json_true() : NULL);
}

/* Adds metricUnits, unless it would be empty. Takes the description; NULL if memory ran out. */
static json_t *add_metric_units(json_t *description, const struct set_config *config)
{
	json_auto_t *result = description, *units = json_object();

	for (size_t i = 0; i < config->n_metrics; i++) {
		const struct metric_config *metric = &config->metrics[i];
		const char *unit = set_config_unit_of(config, metric->expr);

		if (unit && json_object_set_new(units, metric->name, api_json_text(unit)) < 0)
			return NULL;
	}
	if (json_object_size(units) > 0 && json_object_set(result, "metricUnits", units) < 0)
		return NULL;
	return TAKE_PTR(result);
}

json_t *query_describe_set(struct set *set, const struct open_client *owner)
{
	const struct set_config *config = set_config(set);
	const struct layout *layout = set_layout(set);
	json_t *events = json_array(), *metrics = json_array(), *description;
	struct set_status status;

	for (size_t i = 0; i < layout->n_events; i++)
		events = api_json_append(events, describe_event(set, i));
	for (size_t i = 0; i < layout->n_metrics; i++)
		metrics = api_json_append(metrics, api_json_text(layout->metrics[i].name));
	status = set_status(set);
	description = json_pack(
	        "{s:o,s:s,s:o*,s:s,s:s,s:I,s:I,s:I,s:o,s:o}", "name", api_json_text(config->name),
	        "state", status.state, "reason", api_json_text(status.reason), "engine",
	        status.engine, "by", by_name(config->by), "intervalUsec",
	        (json_int_t)config->interval_usec, "historyUsec", (json_int_t)config->history_usec,
	        "fds", (json_int_t)status.fds, "events", events, "metrics", metrics);
	if (owner && json_object_set_new(description, "owner",
	                                 json_pack("{s:I,s:i}", "uid", (json_int_t)owner->uid,
	                                           "pid", owner->pid)) < 0)
		json_decref(TAKE_PTR(description));
	return add_metric_units(description, config);
}

void query_list(struct varlink_call *call, const struct manager *manager)
{
	const struct open_client client = api_client(call);
	const struct opened_set *opened = NULL;
	json_t *sets = json_array();

	for (size_t i = 0; i < manager_n_sets(manager); i++)
		sets = api_json_append(sets, query_describe_set(manager_set_at(manager, i), NULL));
	while ((opened = opened_sets_next(manager_opened_sets(manager), opened, &client)))
		sets = api_json_append(
		        sets, query_describe_set(opened_set_get(opened), opened_set_owner(opened)));
	varlink_call_reply(call, json_pack("{s:o}", "sets", sets), false);
}

void query_read(struct varlink_call *call, const struct manager *manager,
                struct sample_encoder *encoder, struct buffer *reply)
{
	struct set *set = api_find_set(manager, call);
	const struct sample *sample;

	if (!set)
		return;
	sample = set_read(set);
	if (!sample) {
		varlink_call_abort(call);
		return;
	}
	api_begin_sample_reply(encoder, sample, 0, reply);
	buffer_add_char(reply, '}');
	varlink_call_send(call, reply, false);
}

static json_t *describe_store(const struct recorder_status *store)
{
	const struct disk_status *disk = &store->disk;

	return json_pack(
	        "{s:o*,s:s,s:o*,s:I,s:I,s:I,s:I}", "path", api_json_text(disk->folder), "state",
	        disk_state_name(disk->state), "reason", api_json_text(disk->reason), "bytes",
	        (json_int_t)disk->bytes, "maxBytes", (json_int_t)disk->max_bytes, "waitingTicks",
	        (json_int_t)store->waiting_ticks, "lostTicks", (json_int_t)store->lost_ticks);
}

void query_status(struct varlink_call *call, const struct manager *manager, size_t n_clients)
{
	struct manager_status status = manager_status(manager);
	json_t *reply = json_pack(
	        "{s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:o}", "uptimeUsec", (json_int_t)status.uptime_usec,
	        "cpuUsec", (json_int_t)status.cpu_usec, "memoryBytes",
	        (json_int_t)status.memory_bytes, "fds", (json_int_t)status.fds, "fdLimit",
	        (json_int_t)status.fd_limit, "clients", (json_int_t)n_clients, "lateTicks",
	        (json_int_t)status.late_ticks, "store", describe_store(&status.store));

	varlink_call_reply(call, reply, false);
}
