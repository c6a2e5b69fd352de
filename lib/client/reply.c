#include "client/reply.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "client/sample.h"

struct counterd_reply {
	json_t *root;
	const char *error;
	int continues;
	json_int_t skipped;
	bool has_sample;
	struct counterd_sample sample;
	char text[];
};

DEFINE_AUTO(counterd_reply, counterd_reply_free)

void counterd_reply_free(struct counterd_reply *reply)
{
	if (!reply)
		return;
	client_sample_clear(&reply->sample);
	json_decref(reply->root);
	free(reply);
}

static int parse_sample(struct counterd_sample *sample, json_t *object,
                        struct client_rebuild *rebuild)
{
	int r = rebuild ? client_rebuild_sample(rebuild, object) : 0;

	if (r == 0)
		r = client_sample_parse(sample, object);
	for (size_t i = 0; r == 0 && rebuild && i < sample->n_rows; i++)
		sample->rows[i].left_out = !rebuild->sent[i];
	return r;
}

int client_reply_parse(const char *text, size_t size, struct client_rebuild *rebuild,
                       struct counterd_reply **ret)
{
	AUTO(counterd_reply) reply = calloc(1, sizeof(*reply) + size + 1);
	json_t *error, *continues, *parameters, *sample;
	json_error_t problem;

	if (!reply)
		return -ENOMEM;
	memcpy(reply->text, text, size);
	reply->root = json_loadb(text, size, 0, &problem);
	if (!reply->root)
		return json_error_code(&problem) == json_error_out_of_memory ? -ENOMEM : -EBADMSG;
	if (!json_is_object(reply->root))
		return -EBADMSG;

	/* To Varlink, a null member is an absent one. */
	error = json_object_get(reply->root, "error");
	continues = json_object_get(reply->root, "continues");
	if ((error && !json_is_null(error) && !json_is_string(error)) ||
	    (continues && !json_is_null(continues) && !json_is_boolean(continues)))
		return -EBADMSG;
	reply->error = json_string_value(error);
	reply->continues = json_is_true(continues);

	parameters = json_object_get(reply->root, "parameters");
	reply->skipped = json_integer_value(json_object_get(parameters, "skipped"));
	sample = json_object_get(parameters, "sample");
	reply->has_sample = sample && !json_is_null(sample);
	if (reply->has_sample) {
		int r = parse_sample(&reply->sample, sample, rebuild);

		if (r < 0)
			return r;
	}
	*ret = TAKE_PTR(reply);
	return 0;
}

const json_t *client_reply_parameters(const struct counterd_reply *reply)
{
	return json_object_get(reply->root, "parameters");
}

const char *counterd_reply_json(const struct counterd_reply *reply)
{
	return reply->text;
}

const char *counterd_reply_error(const struct counterd_reply *reply)
{
	return reply->error;
}

bool counterd_reply_continues(const struct counterd_reply *reply)
{
	return reply->continues && !reply->error;
}

uint64_t counterd_reply_skipped(const struct counterd_reply *reply)
{
	return (uint64_t)reply->skipped;
}

const struct counterd_sample *counterd_reply_sample(const struct counterd_reply *reply)
{
	return reply->has_sample ? &reply->sample : NULL;
}
