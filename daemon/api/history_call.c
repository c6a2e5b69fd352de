/*
 * A call has one query, which is either in a job that reads the store, or here, where it reads the
 * ring a tick at each step. It looks the set up anew each time, since reloads go on meanwhile.
 *
 * A job that hangs keeps its query. If the ring has all that is left, a new query goes on there
 * from the last reply. If there has been none, the call starts over as one for the ring alone.
 */
#include "api/history_call.h"

#include "api/query.h"
#include "api/replay.h"
#include "base/loop.h"
#include "history/call.h"
#include "history/describe.h"
#include "history/query.h"
#include "history/ring_walk.h"
#include "history/store_walk.h"

/* From this many ticks on, the store's summaries are quicker than the ring. */
#define LONG_RANGE_TICKS 300
/* How long a call waits for a run of its job, if the ring would do too. */
#define PATIENCE_USEC (250 * USEC_PER_MSEC)

enum stage {
	/* It is not yet known what the store has. */
	OPENING,
	READING_STORE,
	/* The store has no more, but the last batch is still being sent. */
	LEAVING_STORE,
	READING_RING,
	FINISHING,
};

struct history_call {
	struct varlink_call *call;
	const struct manager *manager;
	struct paced_jobs *jobs;
	struct history_request request;
	char *name;
	json_t *description;

	enum stage stage;
	/* It has waited for the store to be opened. */
	bool waited;
	/* One of the two. */
	struct history_query *query;
	struct paced_job *job;
	/* The ring had all of the range at the time of the call. */
	bool in_ring;
	/* Just past the last sample that was sent, as of the job's last run. */
	struct history_position sent;
	struct event *patience;
	struct buffer reply;
};

static void release(void *userdata)
{
	struct history_call *history = userdata;

	paced_job_free(history->job);
	history_query_free(history->query);
	loop_event_free(history->patience);
	buffer_clear(&history->reply);
	json_decref(history->description);
	free(history->name);
	free(history);
}

/* NULL if the set that counted at the time of the call has gone. */
static const struct set *live_set(const struct history_call *history)
{
	const struct set *set = api_find_named(history->manager, history->call, history->name);

	return set && strcmp(set_layout(set)->epoch, history->request.present.epoch) == 0 ? set
	                                                                                  : NULL;
}

static bool disk_hangs(const struct history_call *history)
{
	return disk_status(manager_disk(history->manager)).state == DISK_HANGING;
}

static int new_query(struct history_call *history, struct history_position position)
{
	int r = history_query_new(&history->request, history->description,
	                          VARLINK_MAX_REPLY_BYTES - VARLINK_ENVELOPE_BYTES,
	                          &history->query);

	if (r < 0) {
		varlink_call_abort(history->call);
		return r;
	}
	position.ring_seq = history->request.present.first_seq;
	*history_query_position(history->query) = position;
	return 0;
}

static void read_ring(struct history_call *history)
{
	history->stage = history->request.present.epoch[0] ? READING_RING : FINISHING;
	varlink_call_pace(history->call, true);
}

static bool ring_has_the_rest(const struct history_call *history)
{
	const struct history_present *present = &history->request.present;
	const struct set *set = live_set(history);

	if (set && position_is_present(&history->sent, present))
		return history->sent.next_seq >= replay_first_seq(set);
	return set && history->in_ring && present->first_seq >= replay_first_seq(set);
}

static void give_up_job(struct history_call *history)
{
	paced_job_free(TAKE_PTR(history->job));
	if (new_query(history, history->sent) == 0)
		read_ring(history);
}

static void on_patience_lost(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	if (ring_has_the_rest(userdata))
		give_up_job(userdata);
}

static void run_job(struct history_call *history)
{
	varlink_call_pace(history->call, false);
	paced_job_run(history->job);
	if (history->stage == READING_STORE)
		loop_schedule(history->patience, PATIENCE_USEC);
}

static void begin(struct history_call *history);

static void start_over(struct history_call *history)
{
	paced_job_free(TAKE_PTR(history->job));
	json_decref(TAKE_PTR(history->description));
	begin(history);
}

static void on_opened(void *userdata, UNUSED int r, UNUSED const struct error *error)
{
	start_over(userdata);
}

static void on_batch(void *userdata, int r, const struct error *error)
{
	struct history_call *history = userdata;

	event_del(history->patience);
	if (r < 0 && ring_has_the_rest(history)) {
		give_up_job(history);
	} else if (r < 0 && history->sent.given_seq == 0 && disk_hangs(history)) {
		start_over(history);
	} else if (r < 0) {
		api_fail(history->call, error->message);
	} else {
		struct history_position sent =
		        history_query_appended(paced_job_state(history->job));

		/* The job does not run again before the whole batch has been sent. */
		if (sent.given_seq > 0)
			history->sent = sent;
		history->stage = r > 0 ? READING_STORE : LEAVING_STORE;
		varlink_call_pace(history->call, true);
	}
}

static int step_query(void *query, struct history_store *store, struct buffer *out,
                      struct error *error)
{
	return history_query_read_store(query, store, out, error);
}

static void free_query(void *query)
{
	history_query_free(query);
}

static void start_job(struct history_call *history, enum stage stage)
{
	const struct paced_query query = { step_query, free_query, history->query };

	if (paced_job_new(history->jobs, manager_disk(history->manager),
	                  varlink_call_uid(history->call), query,
	                  stage == OPENING ? on_opened : on_batch, history, &history->job) < 0) {
		varlink_call_abort(history->call);
		return;
	}
	history->query = NULL;
	history->stage = stage;
	run_job(history);
}

static void read_store(struct history_call *history)
{
	const struct open_client client = api_client(history->call);
	uint64_t value;
	const char *limit = paced_jobs_limit(history->jobs, &client, &value);

	if (!limit)
		start_job(history, READING_STORE);
	else if (ring_has_the_rest(history))
		read_ring(history);
	else
		varlink_call_exceeded(history->call, limit, value);
}

static void step_store(struct history_call *history)
{
	const char *parameters = paced_job_next_reply(history->job);

	if (parameters) {
		varlink_reply_begin(&history->reply);
		buffer_add_string(&history->reply, parameters);
		varlink_call_send(history->call, &history->reply, true);
	} else if (history->stage == READING_STORE) {
		run_job(history);
	} else {
		history->query = paced_job_end(TAKE_PTR(history->job));
		read_ring(history);
	}
}

/* The ring has overtaken the reader. What it has dropped is on disk by now, or else lost. */
static void fall_behind(struct history_call *history, const struct set *set)
{
	history_query_position(history->query)->ring_seq = replay_first_seq(set);
	if (!disk_hangs(history) && disk_find_set(manager_disk(history->manager), history->name))
		read_store(history);
}

static void step_ring(struct history_call *history)
{
	const struct set *set = live_set(history);
	struct buffer *reply = &history->reply;
	size_t empty;
	int r;

	varlink_reply_begin(reply);
	empty = reply->size;
	r = history_query_read_ring(history->query, set ? set_history(set) : NULL, reply);
	if (r == -ERANGE && !set) {
		replay_lose_epoch(history->call, history->manager, history->name);
	} else if (r == -ERANGE) {
		fall_behind(history, set);
	} else if (r < 0) {
		varlink_call_abort(history->call);
	} else if (r == 0) {
		history->stage = FINISHING;
	} else if (reply->size > empty) {
		history->sent = history_query_appended(history->query);
		varlink_call_send(history->call, reply, true);
	}
}

static void step_finish(struct history_call *history)
{
	int r;

	varlink_reply_begin(&history->reply);
	r = history_query_finish(history->query, &history->reply);
	if (r < 0)
		varlink_call_abort(history->call);
	else
		varlink_call_send(history->call, &history->reply, r > 0);
}

static void produce(void *userdata)
{
	struct history_call *history = userdata;

	if (history->job)
		step_store(history);
	else if (history->stage == READING_RING)
		step_ring(history);
	else
		step_finish(history);
}

/* Summaries save the loop from merging a long ring. */
static bool store_is_quicker(const struct history_request *request)
{
	return request->summaries &&
	       (request->step_usec == 0 || request->step_usec >= USEC_PER_MINUTE) &&
	       request->present.seq >= request->present.first_seq + LONG_RANGE_TICKS;
}

/* Whatever the store has, it has nothing more for the request. */
static bool begins_in_ring(const struct history_request *request, const struct set *set)
{
	return set && set_history(set) && history_newest_seq(set_history(set)) > 0 &&
	       request->since_usec > request->present.since_usec;
}

static json_t *describe(const struct history_call *history, struct set *set)
{
	const struct open_client client = api_client(history->call);
	const struct opened_set *opened = NULL;

	while ((opened = opened_sets_next(manager_opened_sets(history->manager), opened, &client)))
		if (opened_set_get(opened) == set)
			return query_describe_set(set, opened_set_owner(opened));
	return query_describe_configured(history->manager, set);
}

static void begin(struct history_call *history)
{
	struct history_request *request = &history->request;
	const struct history_present *present = &request->present;
	const struct disk *disk = manager_disk(history->manager);
	struct set *set = api_find_named(history->manager, history->call, history->name);
	const struct stored_set *stored = disk_find_set(disk, history->name);
	struct history_position start = { 0 };
	bool hangs = disk_hangs(history), unknown;

	request->present = query_present(history->manager, set);
	if (set)
		ring_walk_begin(request, set_layout(set), set_seq(set), set_history(set));
	unknown = !disk_status(disk).opened && !begins_in_ring(request, set);
	if (unknown && query_awaits_store(history->manager) && !TAKE(history->waited, true)) {
		start_job(history, OPENING);
		return;
	}
	history->in_ring = !stored || !store_walk_is_needed(request, stored);
	/* An empty answer would say that there is nothing. */
	if (hangs && (!set || present->seq < present->first_seq) &&
	    (!history->in_ring || (unknown && (!set || set_config(set)->keep_usec > 0)))) {
		api_fail(history->call, disk_status(disk).reason);
		return;
	}
	if (!set && !stored) {
		api_fail_for_set(history->call, API_ERROR("NoSuchSet"), history->name);
		return;
	}
	history->description =
	        set ? describe(history, set) : history_describe_stored(stored, &request->present);
	if ((history->in_ring || hangs) && set) {
		position_enter(&start, request->present.epoch);
		start.next_seq = request->present.first_seq;
	}
	if (new_query(history, start) < 0)
		return;
	if (!hangs && (!history->in_ring || (stored && store_is_quicker(request)))) {
		read_store(history);
	} else {
		read_ring(history);
		/* Before a tick can drop the first sample. */
		produce(history);
	}
}

void history_call(struct varlink_call *call, const struct manager *manager, struct paced_jobs *jobs)
{
	static const struct varlink_call_ops ops = { produce, release };
	struct history_call *history = malloc(sizeof(*history));

	if (!history) {
		varlink_call_abort(call);
		return;
	}
	*history = (struct history_call){
		.call = call,
		.manager = manager,
		.jobs = jobs,
		.name = strdup(varlink_call_string(call, "set")),
		.patience = evtimer_new(manager_host(manager)->env.poller->base, on_patience_lost,
		                        history),
	};
	history->request = history_request_of(call, history->name);
	varlink_call_hold(call, &ops, history);
	if (!history->name || !history->patience)
		varlink_call_abort(call);
	else
		begin(history);
}
