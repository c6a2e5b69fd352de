#include "remote/firing.h"

#include <string.h>

#include "base/clock.h"
#include "output/output.h"

void firing_clear(struct firing *firing)
{
	stream_clear(&firing->stream);
	json_decref(TAKE_PTR(firing->alerts));
}

/* Applies one Alert, and lists it as a change unless `known` has it, from which it is taken. */
static int apply(json_t *alerts, json_t *alert, json_t *known, json_t *changes)
{
	json_auto_t *identity = json_sprintf("%s\n%s\n%s", remote_text(alert, "set"),
	                                     remote_text(alert, "name"), remote_text(alert, "key"));
	const char *key = json_string_value(identity);

	if (!key)
		return -ENOMEM;
	if (!json_is_true(json_object_get(alert, "firing")))
		json_object_del(alerts, key);
	else if (json_object_set(alerts, key, alert) < 0)
		return -ENOMEM;
	if (json_object_del(known, key) < 0 && json_array_append(changes, alert) < 0)
		return -ENOMEM;
	return 0;
}

static int resolve_all(json_t *alerts, json_t *changes)
{
	for (void *at = json_object_iter(alerts); at; at = json_object_iter_next(alerts, at)) {
		json_t *alert = json_object_iter_value(at);
		json_int_t now = (json_int_t)clock_usec(CLOCK_REALTIME);

		json_object_del(alert, "value");
		json_object_del(alert, "unit");
		if (json_object_set_new(alert, "firing", json_false()) < 0 ||
		    json_object_set_new(alert, "timeUsec", json_integer(now)) < 0 ||
		    json_array_append(changes, alert) < 0)
			return -ENOMEM;
	}
	return 0;
}

int firing_next(struct firing *firing, json_t **ret_changes, struct error *error)
{
	json_auto_t *parameters = NULL, *before = NULL, *changes = NULL;
	AUTO(counterd_reply) reply = NULL;
	json_t *alerts;
	int r;

	firing->stream.method = "io.counterd.Alerts";
	r = stream_next(&firing->stream, &reply, error);
	if (r != STREAM_REPLY)
		return r;
	r = remote_check_reply(reply, firing->stream.socket, error);
	if (r < 0)
		return r;
	if (firing->stream.n_replies == 1)
		before = TAKE(firing->alerts, json_object());
	parameters = remote_parameters(reply);
	alerts = json_object_get(parameters, "alerts");
	changes = json_array();
	if (!changes || !firing->alerts)
		return error_no_memory(error);
	if (!json_is_array(alerts))
		return remote_check(-EBADMSG, firing->stream.socket, error);
	for (size_t i = 0; i < json_array_size(alerts) && r == 0; i++)
		r = apply(firing->alerts, json_array_get(alerts, i), before, changes);
	if (r < 0 || resolve_all(before, changes) < 0)
		return error_no_memory(error);
	*ret_changes = TAKE_PTR(changes);
	return STREAM_REPLY;
}

static json_t *optional_time(uint64_t usec)
{
	return usec > 0 ? json_integer((json_int_t)usec) : NULL;
}

int firing_call_history(struct counterd *connection, const char *set, uint64_t since_usec,
                        uint64_t until_usec, bool as_recorded)
{
	json_auto_t *parameters = json_pack("{s:o*,s:o*,s:o*,s:b}", "set", output_json_text(set),
	                                    "sinceUsec", optional_time(since_usec), "untilUsec",
	                                    optional_time(until_usec), "asRecorded", as_recorded);
	AUTO_FREE char *text = parameters ? json_dumps(parameters, JSON_COMPACT) : NULL;

	if (!text)
		return -ENOMEM;
	return counterd_call(connection, "io.counterd.AlertHistory", text, COUNTERD_MORE);
}

int firing_parse_history(const struct counterd_reply *reply, const char *socket, json_t **ret,
                         struct error *error)
{
	json_auto_t *parameters = NULL;
	int r = remote_check_reply(reply, socket, error);

	if (r < 0)
		return r;
	parameters = remote_parameters(reply);
	if (!json_is_array(json_object_get(parameters, "firings")))
		return remote_check(-EBADMSG, socket, error);
	*ret = json_incref(json_object_get(parameters, "firings"));
	return 0;
}

int firing_add_history(struct firing *firing, const struct counterd_reply *reply,
                       const char *socket, struct error *error)
{
	json_auto_t *firings = NULL, *changes = json_array();
	int r = firing_parse_history(reply, socket, &firings, error);

	if (r < 0)
		return r;
	firing->alerts = firing->alerts ?: json_object();
	if (!firing->alerts || !changes)
		return error_no_memory(error);
	for (size_t i = 0; i < json_array_size(firings); i++) {
		json_t *alert = json_array_get(firings, i);

		if (json_object_set(alert, "timeUsec", json_object_get(alert, "sinceUsec")) < 0)
			return remote_check(-EBADMSG, socket, error);
		if (json_object_set_new(alert, "firing", json_true()) < 0 ||
		    apply(firing->alerts, alert, NULL, changes) < 0)
			return error_no_memory(error);
	}
	return 0;
}

bool firing_in_row(const struct firing *firing, const char *set, const char *key)
{
	json_t *alerts = firing->alerts;

	for (void *at = json_object_iter(alerts); at; at = json_object_iter_next(alerts, at)) {
		const json_t *alert = json_object_iter_value(at);

		if (strcmp(remote_text(alert, "key"), key) == 0 &&
		    strcmp(remote_text(alert, "set"), set) == 0)
			return true;
	}
	return false;
}
