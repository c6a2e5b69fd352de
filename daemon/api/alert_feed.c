#include "api/alert_feed.h"

#include "api/methods.h"
#include "varlink/outbox.h"

/* Keeps a reply far below the limit on its size. */
#define MAX_CHANGES 10000

struct watcher {
	struct alert_feed *feed;
	struct varlink_call *call;
	struct watcher *prev, *next;
};

struct alert_feed {
	struct watcher *watchers;
	struct event *flush;
	/* With n_changes above 0, NULL means that memory ran out. */
	json_t *changes;
	size_t n_changes;
};

/* json_real() of NAN is NULL, which leaves the value out. */
static void append_alert(void *userdata, const struct alert *alert)
{
	json_t **array = userdata;

	*array = api_json_append(*array, json_pack("{s:o,s:o,s:o,s:b,s:o*,s:I}", "set",
	                                           api_json_text(alert->set), "name",
	                                           api_json_text(alert->rule->name), "key",
	                                           api_json_text(alert->key), "firing",
	                                           alert->firing, "value", json_real(alert->value),
	                                           "timeUsec", (json_int_t)alert->time_usec));
}

void alert_feed_flush(struct alert_feed *feed)
{
	AUTO_CLEAR(buffer) reply = { 0 };
	const struct watcher *watcher;

	if (TAKE(feed->n_changes, 0) == 0)
		return;
	varlink_reply_encode(&reply, json_pack("{s:o}", "alerts", TAKE_PTR(feed->changes)));
	/* A watcher that missed a change would be wrong for good. Calling again puts it right. */
	DL_FOREACH (feed->watchers, watcher) {
		if (varlink_call_has_room(watcher->call))
			varlink_call_send(watcher->call, &reply, true);
		else
			varlink_call_exceeded(watcher->call, "queuedBytes", VARLINK_QUEUE_BYTES);
	}
}

void alert_feed_add(struct alert_feed *feed, const struct alert *alert)
{
	if (!feed->watchers)
		return;
	if (feed->n_changes++ == 0) {
		feed->changes = json_array();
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

void method_alerts(struct varlink_call *call, void *userdata)
{
	static const struct varlink_call_ops ops = { .release = release_watcher };
	const struct api *api = userdata;
	struct watcher *watcher = malloc(sizeof(*watcher));
	json_t *firing;

	if (!watcher) {
		varlink_call_abort(call);
		return;
	}
	/* The first reply already shows the changes in hand. */
	alert_feed_flush(api->alerts);
	*watcher = (struct watcher){ .feed = api->alerts, .call = call };
	DL_APPEND(api->alerts->watchers, watcher);
	varlink_call_hold(call, &ops, watcher);

	firing = json_array();
	for (size_t i = 0; i < manager_n_sets(api->manager); i++)
		alerts_for_each_firing(set_alerts(manager_set_at(api->manager, i)), append_alert,
		                       &firing);
	varlink_call_reply(call, json_pack("{s:o}", "alerts", firing), true);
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
	json_decref(feed->changes);
	free(feed);
}
