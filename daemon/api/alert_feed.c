#include "api/alert_feed.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "varlink/outbox.h"

/* Keeps a reply far below the limit on its size. */
#define MAX_CHANGES 10000
/* Labels take several times the room of the rest, and must not crowd alerts out of a reply. */
#define LABELLED_BYTES (VARLINK_MAX_REPLY_BYTES / 4)

struct watcher {
	struct alert_feed *feed;
	struct varlink_call *call;
	struct watcher *prev, *next;
};

struct alert_feed {
	struct watcher *watchers;
	struct event *flush;
	/* A reply that is begun, if n_changes is above 0. */
	struct buffer changes;
	size_t n_changes;
};

/* As one tree of jansson's, the alerts of a storm would hold the loop for several ticks' time. */
static void begin_reply(struct buffer *reply)
{
	varlink_reply_begin(reply);
	buffer_add_string(reply, "{\"alerts\":[");
}

static void add_text(struct buffer *reply, const char *before, const char *text)
{
	buffer_add_string(reply, before);
	varlink_reply_add(reply, api_json_text(text));
}

static void add_labels(struct buffer *reply, const char *const *labels)
{
	bool any = false;

	for (enum label label = 0; label < LABEL_COUNT; label++) {
		if (!labels[label])
			continue;
		add_text(reply, TAKE(any, true) ? "," : ",\"labels\":{", label_name(label));
		add_text(reply, ":", labels[label]);
	}
	if (any)
		buffer_add_char(reply, '}');
}

static void append_alert(void *userdata, const struct alert *alert)
{
	struct buffer *reply = userdata;

	if (reply->failed)
		return;
	add_text(reply,
	         reply->data[reply->size - 1] == '[' ? "{\"set\":" : ",{\"set\":", alert->set);
	add_text(reply, ",\"name\":", alert->rule->name);
	add_text(reply, ",\"key\":", alert->key);
	if (alert->row_name)
		add_text(reply, ",\"rowName\":", alert->row_name);
	if (reply->size < LABELLED_BYTES)
		add_labels(reply, alert->labels);
	buffer_add_string(reply, alert->firing ? ",\"firing\":true" : ",\"firing\":false");
	if (isfinite(alert->value))
		buffer_printf(reply, ",\"value\":%.*g", DBL_DIG, alert->value);
	if (isfinite(alert->value) && alert->rule->unit)
		add_text(reply, ",\"unit\":", alert->rule->unit);
	buffer_printf(reply, ",\"timeUsec\":%" PRIu64 "}", alert->time_usec);
}

static void end_reply(struct buffer *reply)
{
	buffer_add_string(reply, "]}");
}

void alert_feed_flush(struct alert_feed *feed)
{
	AUTO_CLEAR(buffer) reply = TAKE(feed->changes, (struct buffer){ 0 });
	AUTO_CLEAR(varlink_broadcast) broadcast = { 0 };
	const struct watcher *watcher;

	if (TAKE(feed->n_changes, 0) == 0)
		return;
	end_reply(&reply);
	varlink_broadcast_begin(&broadcast, &reply);
	/* A watcher that missed a change would be wrong for good. Calling again puts it right. */
	DL_FOREACH (feed->watchers, watcher) {
		if (varlink_call_has_room(watcher->call))
			varlink_call_broadcast(watcher->call, &reply, true, &broadcast);
		else
			varlink_call_exceeded(watcher->call, "queuedBytes", VARLINK_QUEUE_BYTES);
	}
}

void alert_feed_add(struct alert_feed *feed, const struct alert *alert)
{
	if (!feed->watchers)
		return;
	if (feed->n_changes++ == 0) {
		begin_reply(&feed->changes);
		event_active(feed->flush, 0, 0);
	}
	append_alert(&feed->changes, alert);
	if (feed->n_changes == MAX_CHANGES)
		alert_feed_flush(feed);
}

static void on_flush(UNUSED evutil_socket_t fd, UNUSED short what, void *feed)
{
	alert_feed_flush(feed);
}

static void release_watcher(void *userdata)
{
	struct watcher *watcher = userdata;

	DL_DELETE(watcher->feed->watchers, watcher);
	free(watcher);
}

void alert_feed_watch(struct alert_feed *feed, struct varlink_call *call,
                      const struct manager *manager)
{
	static const struct varlink_call_ops ops = { .release = release_watcher };
	struct watcher *watcher = malloc(sizeof(*watcher));
	AUTO_CLEAR(buffer) firing = { 0 };

	if (!watcher) {
		varlink_call_abort(call);
		return;
	}
	/* The first reply already shows the changes in hand. */
	alert_feed_flush(feed);
	*watcher = (struct watcher){ .feed = feed, .call = call };
	DL_APPEND(feed->watchers, watcher);
	varlink_call_hold(call, &ops, watcher);

	begin_reply(&firing);
	for (size_t i = 0; i < manager_n_sets(manager); i++)
		alerts_for_each_firing(set_alerts(manager_set_at(manager, i)), append_alert,
		                       &firing);
	end_reply(&firing);
	varlink_call_send(call, &firing, true);
}

int alert_feed_new(struct event_base *base, struct alert_feed **ret)
{
	AUTO_FREE struct alert_feed *feed = calloc(1, sizeof(*feed));

	if (!feed)
		return -ENOMEM;
	feed->flush = event_new(base, -1, 0, on_flush, feed);
	if (!feed->flush)
		return -ENOMEM;
	*ret = TAKE_PTR(feed);
	return 0;
}

void alert_feed_free(struct alert_feed *feed)
{
	if (!feed)
		return;
	event_free(feed->flush);
	buffer_clear(&feed->changes);
	free(feed);
}
