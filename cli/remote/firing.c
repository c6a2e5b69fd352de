#include "remote/firing.h"

#include <string.h>

#include "base/clock.h"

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
