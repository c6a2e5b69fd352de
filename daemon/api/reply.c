#include "api/reply.h"

#include "base/text.h"

struct open_client api_client(const struct varlink_call *call)
{
	return (struct open_client){ varlink_call_uid(call), varlink_call_pid(call),
		                     varlink_call_is_privileged(call) };
}

void api_fail(struct varlink_call *call, const char *message)
{
	varlink_call_error(call, API_ERROR("Failed"),
	                   json_pack("{s:o}", "message", api_json_text(message)));
}

void api_fail_for_set(struct varlink_call *call, const char *error, const char *name)
{
	varlink_call_error(call, error, json_pack("{s:o}", "set", api_json_text(name)));
}

struct set *api_find_named(const struct manager *manager, const struct varlink_call *call,
                           const char *name)
{
	const struct open_client client = api_client(call);

	return manager_find_set(manager, name)
	               ?: opened_sets_find(manager_opened_sets(manager), name, &client);
}

struct set *api_find_set(const struct manager *manager, struct varlink_call *call)
{
	const char *name = varlink_call_string(call, "set");
	struct set *set = api_find_named(manager, call, name);

	if (!set)
		api_fail_for_set(call, API_ERROR("NoSuchSet"), name);
	return set;
}

json_t *api_json_text(const char *text)
{
	AUTO_FREE char *valid = text ? text_dup_valid(text) : NULL;

	return json_string(valid);
}

json_t *api_json_append(json_t *array, json_t *element)
{
	if (json_array_append_new(array, element) == 0)
		return array;
	json_decref(array);
	return NULL;
}

json_t *api_json_problems(const struct problem_list *list)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++) {
		const struct problem *problem = &list->problems[i];
		json_t *line = problem->line > 0 ? json_integer(problem->line) : NULL;

		array = api_json_append(array,
		                        json_pack("{s:o,s:o*,s:o}", "file",
		                                  api_json_text(problem->file ?: ""), "line", line,
		                                  "message", api_json_text(problem->message)));
	}
	return json_pack("{s:o}", "problems", array);
}

/* Returns how many bytes the sample may take. */
static HOT size_t begin_reply(struct buffer *reply)
{
	varlink_reply_begin(reply);
	buffer_add_string(reply, "{\"sample\":");
	return VARLINK_MAX_REPLY_BYTES - VARLINK_ENVELOPE_BYTES;
}

HOT bool api_begin_sample_reply(struct sample_encoder *encoder, const struct sample *sample,
                                size_t extra, struct buffer *reply)
{
	return sample_encode(encoder, sample, begin_reply(reply) - extra, reply);
}

HOT bool api_begin_diff_reply(struct sample_encoder *encoder, const struct sample *sample,
                              const struct sample_diff *diff, struct buffer *reply)
{
	return sample_encode_diff(encoder, sample, diff, begin_reply(reply), reply);
}
