#include "file/methods.h"

#include "file/saved.h"
#include "history/alert_query.h"
#include "history/call.h"
#include "history/describe.h"
#include "history/export.h"
#include "history/query.h"
#include "output/output.h"
#include "varlink/call.h"

/* A file has no present, and nothing of this machine's may stand in for one. */
static const struct history_present no_present;

/* A call that streams. It has one of the queries. */
struct answer {
	struct varlink_call *call;
	struct saved *saved;
	struct history_query *history;
	struct alert_query *alerts;
	struct history_export *export;
	bool store_ended;
	struct buffer reply;
};

static void release(void *userdata)
{
	struct answer *answer = userdata;

	history_query_free(answer->history);
	alert_query_free(answer->alerts);
	history_export_free(answer->export);
	buffer_clear(&answer->reply);
	free(answer);
}

/* May append one reply. Returns 0 with the last. */
static int step(struct answer *answer, struct error *error)
{
	struct history_store *store = saved_store(answer->saved);
	int r;

	if (answer->history)
		return history_query_next(answer->history, store, &answer->reply, error);
	if (answer->alerts)
		return alert_query_next(answer->alerts, store, &answer->reply, error);
	if (answer->store_ended)
		return history_export_finish(answer->export, &answer->reply, error);
	r = history_export_read_store(answer->export, store, &answer->reply, error);
	answer->store_ended = r == 0;
	return r ?: 1;
}

static void produce(void *userdata)
{
	struct answer *answer = userdata;
	struct buffer *reply = &answer->reply;
	struct error error;
	size_t empty;
	int r;

	varlink_reply_begin(reply);
	empty = reply->size;
	r = step(answer, &error);
	if (saved_check(answer->saved, &error) < 0 || r < 0)
		varlink_call_error(answer->call, "io.counterd.Failed",
		                   json_pack("{s:o}", "message", output_json_text(error.message)));
	else if (reply->size > empty)
		varlink_call_send(answer->call, reply, r > 0);
}

/* NULL if it has ended the call. */
static struct answer *hold(struct varlink_call *call, struct saved *saved)
{
	static const struct varlink_call_ops ops = { produce, release };
	struct answer *answer = malloc(sizeof(*answer));

	if (!answer) {
		varlink_call_abort(call);
		return NULL;
	}
	*answer = (struct answer){ .call = call, .saved = saved };
	varlink_call_hold(call, &ops, answer);
	varlink_call_pace(call, true);
	return answer;
}

static void no_such_set(struct varlink_call *call, const char *name)
{
	varlink_call_error(call, "io.counterd.NoSuchSet", json_pack("{s:s}", "set", name));
}

/* Whether it has samples or alerts of the set. If not, this ends the call. */
static bool check_set(struct varlink_call *call, struct saved *saved, const char *name)
{
	const struct alert_run *run;

	if (history_store_find_set(saved_store(saved), name))
		return true;
	for (size_t i = 0; (run = history_store_alert_run_at(saved_store(saved), i)); i++)
		if (strcmp(run->set, name) == 0)
			return true;
	no_such_set(call, name);
	return false;
}

static void method_list(struct varlink_call *call, void *saved)
{
	json_auto_t *sets = json_array();
	const struct stored_set *set;

	for (size_t i = 0; (set = history_store_set_at(saved_store(saved), i)); i++) {
		if (json_array_append_new(sets, history_describe_stored(set, &no_present)) < 0) {
			varlink_call_abort(call);
			return;
		}
	}
	varlink_call_reply(call, json_pack("{s:O}", "sets", sets), false);
}

static void method_history(struct varlink_call *call, void *saved)
{
	const struct history_request request =
	        history_request_of(call, varlink_call_string(call, "set"));
	const struct stored_set *set = history_store_find_set(saved_store(saved), request.set);
	json_auto_t *description = set ? history_describe_stored(set, &no_present) : NULL;
	struct answer *answer = set ? hold(call, saved) : NULL;

	if (!set)
		no_such_set(call, request.set);
	else if (answer && history_query_new(&request, description,
	                                     VARLINK_MAX_REPLY_BYTES - VARLINK_ENVELOPE_BYTES,
	                                     &answer->history) < 0)
		varlink_call_abort(call);
}

static void method_alert_history(struct varlink_call *call, void *saved)
{
	const struct history_request range =
	        history_request_of(call, varlink_call_string(call, "set"));
	const struct alert_request request = alert_request_of(&range);
	struct answer *answer;

	if (request.set && !check_set(call, saved, request.set))
		return;
	answer = hold(call, saved);
	if (answer && alert_query_new(&request, NULL, &answer->alerts) < 0)
		varlink_call_abort(call);
}

static void method_export(struct varlink_call *call, void *saved)
{
	const struct history_request request =
	        history_request_of(call, varlink_call_string(call, "set"));
	const struct alert_request alerts = alert_request_of(&request);
	struct answer *answer = check_set(call, saved, request.set) ? hold(call, saved) : NULL;

	if (answer && history_export_new(&request, &alerts, NULL, &answer->export) < 0)
		varlink_call_abort(call);
}

static const struct varlink_method methods[] = {
	{ "List", method_list },
	{ "History", method_history, history_fields, .streams = true },
	{ "AlertHistory", method_alert_history, alert_history_fields, .streams = true },
	{ "Export", method_export, export_fields, .streams = true },
	{ 0 },
};

const struct varlink_interface file_interface = {
	.name = "io.counterd",
	.description = "interface io.counterd\n",
	.methods = methods,
};
