/* What the methods of io.counterd share. Private to daemon/api. */
#pragma once

#include <sys/stat.h>

#include "api/api.h"
#include "set/sample_json.h"
#include "varlink/server.h"

#define API_ERROR(name) "io.counterd." name

struct api {
	/* First, so that a listener is its api. */
	struct manager_listener listener;
	struct manager *manager;
	struct varlink_server *server;
	/* The socket file to remove at the end, if it is still the same file. */
	char *path;
	struct stat file;

	struct channel *channels;
	/* Where samples are encoded, one at a time. */
	struct buffer sample_reply;
	struct sample_encoder read_encoder;
	struct alert_feed *alerts;
};

/* The set that the call's `set` parameter names. Ends the call if there is none. */
struct set *api_find_set(const struct api *api, struct varlink_call *call);

/* Any bytes as a JSON string. NULL gives NULL. */
json_t *api_json_text(const char *text);

/* Takes both. If either is NULL, or memory runs out, so is the result. */
json_t *api_json_append(json_t *array, json_t *element);

/* Begins a reply that holds the sample, and leaves its parameters open for more. */
void api_begin_sample_reply(struct sample_encoder *encoder, const struct sample *sample,
                            struct buffer *reply);

/* query.c */
void method_list(struct varlink_call *call, void *userdata);
void method_read(struct varlink_call *call, void *userdata);
void method_status(struct varlink_call *call, void *userdata);

/* control.c */
void method_enable(struct varlink_call *call, void *userdata);
void method_disable(struct varlink_call *call, void *userdata);
void method_pause(struct varlink_call *call, void *userdata);
void method_reload(struct varlink_call *call, void *userdata);

/* subscribe.c */
void method_subscribe(struct varlink_call *call, void *userdata);
void method_history(struct varlink_call *call, void *userdata);

/* alert_feed.c */
void method_alerts(struct varlink_call *call, void *userdata);
