#include "api/alert_history_call.h"

#include "api/alert_memory.h"
#include "history/alert_query.h"
#include "history/call.h"

struct alert_history_call {
	struct varlink_call *call;
	const struct manager *manager;
	struct paced_jobs *jobs;
	struct alert_request request;
	char *name;

	/* It owns the query even if it is never run, so that all queries count against one limit.
	 */
	struct paced_job *job;
	/* The job's, if it is run on the loop. */
	struct alert_query *on_loop;
	/* Memory reaches back to the start of the range, for every set. */
	bool in_memory;
	/* The job has made a batch, and its last one. */
	bool begun, ended;
	struct buffer reply;
};

static void release(void *userdata)
{
	struct alert_history_call *history = userdata;

	paced_job_free(history->job);
	buffer_clear(&history->reply);
	free(history->name);
	free(history);
}

static int step(void *query, struct history_store *store, struct buffer *out, struct error *error)
{
	return alert_query_next(query, store, out, error);
}

static void free_query(void *query)
{
	alert_query_free(query);
}

/* Ends the call if neither the config nor what is known of the store has its set. */
static bool check_set(const struct alert_history_call *history)
{
	if (!history->name || api_find_named(history->manager, history->call, history->name) ||
	    disk_find_set(manager_disk(history->manager), history->name))
		return true;
	api_fail_for_set(history->call, API_ERROR("NoSuchSet"), history->name);
	return false;
}

static void begin(struct alert_history_call *history, bool with_store);

static void on_batch(void *userdata, int r, const struct error *error)
{
	struct alert_history_call *history = userdata;
	struct disk_status disk = disk_status(manager_disk(history->manager));
	/* A store that cannot be opened has nothing to give, but one that hangs may. */
	bool store_is_empty = !disk.opened && disk.state != DISK_HANGING;

	if (r >= 0) {
		if (!TAKE(history->begun, true) && !check_set(history))
			return;
		history->ended = r == 0;
		varlink_call_pace(history->call, true);
	} else if (!history->begun && (history->in_memory || store_is_empty)) {
		paced_job_free(TAKE_PTR(history->job));
		begin(history, false);
	} else {
		api_fail(history->call, error->message);
	}
}

static void produce_from_memory(struct alert_history_call *history)
{
	size_t empty = history->reply.size;
	int r = alert_query_next(history->on_loop, NULL, &history->reply, NULL);

	if (r < 0)
		varlink_call_abort(history->call);
	else if (history->reply.size > empty)
		varlink_call_send(history->call, &history->reply, r > 0);
}

static void produce(void *userdata)
{
	struct alert_history_call *history = userdata;
	const char *parameters;

	varlink_reply_begin(&history->reply);
	if (history->on_loop) {
		produce_from_memory(history);
	} else if ((parameters = paced_job_next_reply(history->job))) {
		buffer_add_string(&history->reply, parameters);
		varlink_call_send(history->call, &history->reply,
		                  !history->ended || paced_job_has_reply(history->job));
	} else {
		varlink_call_pace(history->call, false);
		paced_job_run(history->job);
	}
}

static int new_job(struct alert_history_call *history, bool with_store)
{
	AUTO(alert_query) query = NULL;
	struct alert_batch *memory;
	int r = alert_memory_copy(history->manager, &history->request, &memory);

	if (r < 0)
		return r;
	history->in_memory = memory;
	for (const struct alert_batch *batch = memory; batch; batch = batch->next)
		history->in_memory &= batch->since_usec <= history->request.since_usec;
	r = alert_query_new(&history->request, memory, &query)
	            ?: paced_job_new(history->jobs, manager_disk(history->manager),
	                             varlink_call_uid(history->call),
	                             (struct paced_query){ step, free_query, query }, on_batch,
	                             history, &history->job);
	if (r < 0)
		return r;
	history->on_loop = with_store ? NULL : query;
	query = NULL;
	return 0;
}

static void begin(struct alert_history_call *history, bool with_store)
{
	if (!with_store && !check_set(history))
		return;
	if (new_job(history, with_store) < 0)
		varlink_call_abort(history->call);
	else
		varlink_call_pace(history->call, true);
}

static bool needs_store(const struct alert_history_call *history)
{
	const struct disk *disk = manager_disk(history->manager);
	const struct set *set;

	if (!disk_status(disk).folder)
		return false;
	if (!history->name || !disk_status(disk).opened || disk_find_set(disk, history->name))
		return true;
	set = manager_find_set(history->manager, history->name);
	return set && set_config(set)->keep_usec > 0;
}

void alert_history_call(struct varlink_call *call, const struct manager *manager,
                        struct paced_jobs *jobs)
{
	static const struct varlink_call_ops ops = { produce, release };
	const struct open_client client = api_client(call);
	const char *name = varlink_call_string(call, "set");
	struct alert_history_call *history;
	struct history_request range;
	uint64_t value;
	const char *limit = paced_jobs_limit(jobs, &client, &value);

	if (limit) {
		varlink_call_exceeded(call, limit, value);
		return;
	}
	history = malloc(sizeof(*history));
	if (!history) {
		varlink_call_abort(call);
		return;
	}
	*history = (struct alert_history_call){ call, manager, jobs,
		                                .name = name ? strdup(name) : NULL };
	range = history_request_of(call, history->name);
	history->request = alert_request_of(&range);
	varlink_call_hold(call, &ops, history);
	if (name && !history->name)
		varlink_call_abort(call);
	else
		begin(history, needs_store(history));
}
