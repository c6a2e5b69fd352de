#include "api/query.h"

#include "history/describe.h"

struct history_present query_present(const struct manager *manager, const struct set *set)
{
	/* Two readings differ by some µs. */
	static struct wall_clock steady;
	const struct history *ring = set ? set_history(set) : NULL;
	struct history_present present = history_present_now(manager_host(manager)->boot, ring);

	if (!wall_clock_equal(steady, present.clock))
		steady = present.clock;
	if (!ring || history_newest_seq(ring) == 0)
		present.clock = steady;
	return present;
}

json_t *query_describe_set(struct set *set, const struct open_client *owner)
{
	const struct set_config *config = set_config(set);
	const struct layout *layout = set_layout(set);
	json_auto_t *description = NULL;
	json_t *events = json_array();
	struct set_status status;

	for (size_t i = 0; i < layout->n_events; i++) {
		struct event_status event = set_event_status(set, i);

		events = api_json_append(events, history_describe_event(&layout->events[i],
		                                                        event.state, event.reason));
	}
	status = set_status(set);
	description = json_pack(
	        "{s:o,s:s,s:o*,s:s,s:s,s:I,s:I,s:I,s:o}", "name", api_json_text(config->name),
	        "state", status.state, "reason", api_json_text(status.reason), "engine",
	        status.engine, "by", by_name(config->by), "intervalUsec",
	        (json_int_t)config->interval_usec, "historyUsec", (json_int_t)config->history_usec,
	        "fds", (json_int_t)status.fds, "events", events);
	if (history_describe_metrics(description, layout) < 0)
		return NULL;
	if (status.effective_interval_usec > config->interval_usec &&
	    json_object_set_new(description, "effectiveIntervalUsec",
	                        json_integer((json_int_t)status.effective_interval_usec)) < 0)
		return NULL;
	if (owner && json_object_set_new(description, "owner",
	                                 json_pack("{s:I,s:i}", "uid", (json_int_t)owner->uid,
	                                           "pid", owner->pid)) < 0)
		return NULL;
	return TAKE_PTR(description);
}

json_t *query_describe_configured(const struct manager *manager, struct set *set)
{
	const struct set_config *config = set_config(set);
	const struct history_present present = query_present(manager, set);
	const struct disk *disk = manager_disk(manager);
	const struct stored_set *stored = disk_find_set(disk, config->name);
	json_auto_t *description = query_describe_set(set, NULL);
	bool cut_off = disk_is_cut_off(disk_status(disk)) && (stored || config->keep_usec > 0);
	int r;

	if (config->keep_usec > 0 &&
	    json_object_set_new(description, "keepUsec",
	                        json_integer((json_int_t)config->keep_usec)) < 0)
		return NULL;
	r = cut_off ? history_describe_ring_alone(description, set_history(set))
	            : history_describe_kept(description, stored, set_history(set), &present);
	return r < 0 ? NULL : TAKE_PTR(description);
}

static json_t *describe_past_sets(const struct manager *manager)
{
	const struct history_present present = query_present(manager, NULL);
	const struct stored_set *stored;
	json_t *sets = json_array();

	for (size_t i = 0; (stored = disk_set_at(manager_disk(manager), i)); i++)
		if (!manager_find_set(manager, stored->name))
			sets = api_json_append(sets, history_describe_stored(stored, &present));
	return sets;
}

static void send_list(struct varlink_call *call, const struct manager *manager)
{
	const struct open_client client = api_client(call);
	const struct opened_set *opened = NULL;
	json_t *sets = json_array(), *past = describe_past_sets(manager), *reply;

	for (size_t i = 0; i < manager_n_sets(manager); i++)
		sets = api_json_append(
		        sets, query_describe_configured(manager, manager_set_at(manager, i)));
	while ((opened = opened_sets_next(manager_opened_sets(manager), opened, &client)))
		sets = api_json_append(
		        sets, query_describe_set(opened_set_get(opened), opened_set_owner(opened)));
	reply = json_pack("{s:o,s:o}", "sets", sets, "pastSets", past);
	if (reply && json_array_size(past) == 0)
		json_object_del(reply, "pastSets");
	varlink_call_reply(call, reply, false);
}

bool query_awaits_store(const struct manager *manager)
{
	struct disk_status status = disk_status(manager_disk(manager));

	return status.state == DISK_OPENING && !status.opened;
}

struct waiting_list {
	struct varlink_call *call;
	const struct manager *manager;
	struct paced_job *job;
};

static void on_store_opened(void *userdata, UNUSED int r, UNUSED const struct error *error)
{
	struct waiting_list *list = userdata;

	send_list(list->call, list->manager);
}

static void release_list(void *userdata)
{
	struct waiting_list *list = userdata;

	paced_job_free(list->job);
	free(list);
}

void query_list(struct varlink_call *call, const struct manager *manager, struct paced_jobs *jobs)
{
	static const struct varlink_call_ops ops = { .release = release_list };
	AUTO_FREE struct waiting_list *list = NULL;

	if (!query_awaits_store(manager)) {
		send_list(call, manager);
		return;
	}
	list = malloc(sizeof(*list));
	if (!list ||
	    paced_job_new(jobs, manager_disk(manager), varlink_call_uid(call),
	                  (struct paced_query){ 0 }, on_store_opened, list, &list->job) < 0) {
		varlink_call_abort(call);
		return;
	}
	list->call = call;
	list->manager = manager;
	paced_job_run(list->job);
	varlink_call_hold(call, &ops, TAKE_PTR(list));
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
