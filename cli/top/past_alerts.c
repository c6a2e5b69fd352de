#include "top/past_alerts.h"

#include <string.h>

#include "top/lookup.h"

void past_alerts_clear(struct past_alerts *alerts)
{
	stream_clear(&alerts->stream);
	firing_clear(&alerts->firing);
	*alerts = (struct past_alerts){ 0 };
}

static int request(struct stream *stream, struct counterd *connection)
{
	const struct position *position =
	        &CONTAINER_OF(stream, struct past_alerts, stream)->position;

	return firing_call_history(connection, NULL, position_start(position) + 1,
	                           position_end(position), false);
}

void past_alerts_start(struct past_alerts *alerts, const char *socket, const char *set,
                       const struct position *position)
{
	past_alerts_clear(alerts);
	alerts->stream = (struct stream){ socket, request, .answered = true };
	alerts->set = set;
	alerts->position = *position;
}

/* An alert that the sample's first tick resolved was on no live screen with any of its ticks. */
static void drop_resolved(struct past_alerts *alerts)
{
	const struct position *position = &alerts->position;
	uint64_t limit = position_start(position) + position_tick_usec(position) * 3 / 2;
	json_t *all = alerts->firing.alerts;

	for (void *at = json_object_iter(all), *next; at; at = next) {
		const json_t *alert = json_object_iter_value(at);
		uint64_t end = remote_number(alert, "sinceUsec") +
		               remote_number(alert, "clockStepUsec") +
		               remote_number(alert, "durationUsec");

		next = json_object_iter_next(all, at);
		if (strcmp(remote_text(alert, "set"), alerts->set) == 0 &&
		    strcmp(remote_text(alert, "state"), "resolved") == 0 && end < limit)
			json_object_del(all, json_object_iter_key(at));
	}
}

int past_alerts_update(struct past_alerts *alerts, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	json_auto_t *last = NULL;
	int r = stream_next(&alerts->stream, &reply, error);

	if (r != STREAM_REPLY)
		return r;
	/* The rows are worth showing without the alerts. */
	if (counterd_reply_error(reply)) {
		alerts->unknown = true;
		return LOOKUP_END;
	}
	r = firing_add_history(&alerts->firing, reply, alerts->stream.socket, error);
	if (r < 0 || counterd_reply_continues(reply))
		return r ?: STREAM_REPLY;
	last = remote_parameters(reply);
	alerts->unknown = remote_number(last, "lostRecords") > 0 ||
	                  remote_number(json_object_get(last, "keptSinceUsec"), alerts->set) >
	                          position_end(&alerts->position);
	drop_resolved(alerts);
	return LOOKUP_END;
}
