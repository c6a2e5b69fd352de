/* What the methods of io.counterd share to make their replies. */
#pragma once

#include "manager.h"
#include "set/sample_json.h"
#include "varlink/server.h"

#define API_ERROR(name) "io.counterd." name

struct open_client api_client(const struct varlink_call *call);

/* These end the call: with Failed, or with an error whose one parameter is a set's name. */
void api_fail(struct varlink_call *call, const char *message);
void api_fail_for_set(struct varlink_call *call, const char *error, const char *name);

/* A configured set, or an opened one that the caller may know of; or NULL. */
struct set *api_find_named(const struct manager *manager, const struct varlink_call *call,
                           const char *name);

/* The same for the call's `set` parameter. Ends the call if there is none. */
struct set *api_find_set(const struct manager *manager, struct varlink_call *call);

/* Any bytes as a JSON string. NULL gives NULL. */
json_t *api_json_text(const char *text);

/* Takes both. If either is NULL, or memory runs out, so is the result. */
json_t *api_json_append(json_t *array, json_t *element);

/* The parameters of InvalidConfig. */
json_t *api_json_problems(const struct problem_list *list);

/*
 * Begins a reply that holds the sample, and leaves its parameters open for `extra` bytes more.
 * Returns whether all rows fit.
 */
bool api_begin_sample_reply(struct sample_encoder *encoder, const struct sample *sample,
                            size_t extra, struct buffer *reply);

/* The same with only the sample's changes. If those do not all fit, the reply is of no use. */
bool api_begin_diff_reply(struct sample_encoder *encoder, const struct sample *sample,
                          const struct sample_diff *diff, struct buffer *reply);
