/*
 * A call has one export, which is either in a job that reads the store, or here, where it reads the
 * ring a tick at each step. It looks the set up anew each time, since reloads go on meanwhile.
 */
#include "api/export_call.h"

#include "api/alert_memory.h"
#include "api/query.h"
#include "api/replay.h"
#include "history/call.h"
#include "history/export.h"
#include "history/ring_walk.h"

struct export_call {
	struct varlink_call *call;
	const struct manager *manager;
	struct paced_jobs *jobs;
	struct history_request request;
	char *name;

	/* One of the two, once it has begun. */
	struct history_export *export;
	struct paced_job *job;
	/* The source that is being read has no more. */
	bool store_ended, ring_ended;
	struct buffer reply;
};

static void release(void *userdata)
{
	struct export_call *state = userdata;

	paced_job_free(state->job);
	history_export_free(state->export);
	buffer_clear(&state->reply);
	free(state->name);
	free(state);
}

static int step_export(void *export, struct history_store *store, struct buffer *out,
                       struct error *error)
{
	return history_export_read_store(export, store, out, error);
}

static void free_export(void *export)
{
	history_export_free(export);
}

static void on_batch(void *userdata, int r, const struct error *error)
{
	struct export_call *state = userdata;

	state->store_ended = r == 0;
	if (r < 0)
		api_fail(state->call, error->message);
	else
		varlink_call_pace(state->call, true);
}

static void run_job(struct export_call *state)
{
	varlink_call_pace(state->call, false);
	paced_job_run(state->job);
}

static void start_job(struct export_call *state, paced_job_fn done)
{
	const struct paced_query query = { step_export, free_export, state->export };

	if (paced_job_new(state->jobs, manager_disk(state->manager), varlink_call_uid(state->call),
	                  query, done, state, &state->job) < 0) {
		varlink_call_abort(state->call);
		return;
	}
	state->export = NULL;
	run_job(state);
}

static void read_store(struct export_call *state)
{
	const struct open_client client = api_client(state->call);
	uint64_t value;
	const char *limit = paced_jobs_limit(state->jobs, &client, &value);

	if (limit)
		varlink_call_exceeded(state->call, limit, value);
	else
		start_job(state, on_batch);
}

static void step_store(struct export_call *state)
{
	const char *parameters = paced_job_next_reply(state->job);

	if (parameters) {
		varlink_reply_begin(&state->reply);
		buffer_add_string(&state->reply, parameters);
		varlink_call_send(state->call, &state->reply, true);
	} else if (state->store_ended) {
		state->export = paced_job_end(TAKE_PTR(state->job));
	} else {
		run_job(state);
	}
}

/* The ring has overtaken the reader. What it has dropped is on disk by now, or else lost. */
static void fall_behind(struct export_call *state, const struct set *set)
{
	history_export_fall_behind(state->export, replay_first_seq(set));
	if (disk_find_set(manager_disk(state->manager), state->name))
		read_store(state);
}

static void step_memory(struct export_call *state)
{
	const struct set *set = api_find_named(state->manager, state->call, state->name);
	bool lives = set && strcmp(set_layout(set)->epoch, state->request.present.epoch) == 0;
	bool finishing = state->ring_ended;
	struct buffer *reply = &state->reply;
	struct error error;
	size_t empty;
	int r;

	varlink_reply_begin(reply);
	empty = reply->size;
	r = finishing ? history_export_finish(state->export, reply, &error)
	              : history_export_read_ring(state->export, lives ? set_history(set) : NULL,
	                                         reply, &error);
	state->ring_ended |= r == 0;
	if (r == -ERANGE && lives)
		fall_behind(state, set);
	else if (r == -ERANGE)
		replay_lose_epoch(state->call, state->manager, state->name);
	else if (r < 0)
		api_fail(state->call, error.message);
	else if (reply->size > empty)
		varlink_call_send(state->call, reply, !finishing || r > 0);
}

static void produce(void *userdata)
{
	struct export_call *state = userdata;

	if (state->job)
		step_store(state);
	else
		step_memory(state);
}

/* Whether the ring and the alerts in memory reach back to before the range. */
static bool memory_has_all(const struct history_request *request, const struct alert_batch *alerts)
{
	for (; alerts; alerts = alerts->next)
		if (alerts->since_usec > request->since_usec)
			return false;
	return request->present.epoch[0] && request->since_usec > request->present.since_usec;
}

static void begin(struct export_call *state)
{
	struct history_request *request = &state->request;
	struct alert_request alert_request = alert_request_of(request);
	const struct disk *disk = manager_disk(state->manager);
	const struct set *set = api_find_named(state->manager, state->call, state->name);
	const struct disk_status status = disk_status(disk);
	bool unknown = status.folder && !status.opened;
	/* What a store has not told of may be there all the same. */
	bool stored = disk_find_set(disk, state->name) ||
	              (set ? set_config(set)->keep_usec > 0 && status.folder : unknown);
	struct alert_batch *alerts = NULL;

	if (!set && !stored) {
		api_fail_for_set(state->call, API_ERROR("NoSuchSet"), state->name);
		return;
	}
	request->present = query_present(state->manager, set);
	if (set)
		ring_walk_begin(request, set_layout(set), set_seq(set), set_history(set));
	if (alert_memory_copy(state->manager, &alert_request, &alerts) < 0) {
		varlink_call_abort(state->call);
		return;
	}
	stored = stored && !(disk_is_cut_off(status) && memory_has_all(request, alerts));
	if (history_export_new(request, &alert_request, alerts, &state->export) < 0) {
		varlink_call_abort(state->call);
	} else if (stored) {
		read_store(state);
	} else {
		varlink_call_pace(state->call, true);
		/* Before a tick can drop the first sample. */
		step_memory(state);
	}
}

static void on_opened(void *userdata, UNUSED int r, UNUSED const struct error *error)
{
	struct export_call *state = userdata;

	paced_job_free(TAKE_PTR(state->job));
	begin(state);
}

void export_call(struct varlink_call *call, const struct manager *manager, struct paced_jobs *jobs)
{
	static const struct varlink_call_ops ops = { produce, release };
	struct export_call *state = malloc(sizeof(*state));

	if (!state) {
		varlink_call_abort(call);
		return;
	}
	*state = (struct export_call){
		.call = call,
		.manager = manager,
		.jobs = jobs,
		.name = strdup(varlink_call_string(call, "set")),
	};
	state->request = history_request_of(call, state->name);
	varlink_call_hold(call, &ops, state);
	if (!state->name)
		varlink_call_abort(call);
	else if (query_awaits_store(manager))
		start_job(state, on_opened);
	else
		begin(state);
}
