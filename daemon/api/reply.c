#include "api/reply.h"

#include "base/text.h"

struct set *api_find_set(const struct manager *manager, struct varlink_call *call)
{
	const char *name = varlink_call_string(call, "set");
	struct set *set = manager_find_set(manager, name);

	if (!set)
		varlink_call_error(call, API_ERROR("NoSuchSet"), json_pack("{s:s}", "set", name));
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

HOT void api_begin_sample_reply(struct sample_encoder *encoder, const struct sample *sample,
                                struct buffer *reply)
{
	varlink_reply_begin(reply);
	buffer_add_string(reply, "{\"sample\":");
	sample_encode(encoder, sample, VARLINK_MAX_REPLY_BYTES - VARLINK_ENVELOPE_BYTES, reply);
}
