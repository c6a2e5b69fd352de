#include "varlink/call.h"

#include "base/clock.h"
#include "varlink/connection.h"

/* Sent with their NULs. */
static const char end_continues[] = ",\"continues\":true}";
static const char end_last[] = "}";

json_t *varlink_call_get(const struct varlink_call *call, const char *name)
{
	json_t *value = json_object_get(call->parameters, name);

	return json_is_null(value) ? NULL : value;
}

const char *varlink_call_string(const struct varlink_call *call, const char *name)
{
	return json_string_value(varlink_call_get(call, name));
}

uint64_t varlink_call_uint(const struct varlink_call *call, const char *name, uint64_t absent)
{
	const json_t *value = varlink_call_get(call, name);

	return value ? (uint64_t)json_integer_value(value) : absent;
}

uid_t varlink_call_uid(const struct varlink_call *call)
{
	return call->connection->user->uid;
}

pid_t varlink_call_pid(const struct varlink_call *call)
{
	return call->connection->pid;
}

bool varlink_call_is_privileged(const struct varlink_call *call)
{
	return call->connection->user->privileged;
}

void varlink_call_hold(struct varlink_call *call, const struct varlink_call_ops *ops,
                       void *userdata)
{
	call->ops = ops;
	call->userdata = userdata;
}

void varlink_call_pace(struct varlink_call *call, bool on)
{
	call->paced = on;
	varlink_connection_update(call->connection);
}

HOT bool varlink_call_has_room(const struct varlink_call *call)
{
	return call->open && varlink_outbox_has_room(&call->connection->outbox);
}

HOT bool varlink_call_admit(struct varlink_call *call, const struct buffer *reply)
{
	struct varlink_connection *connection = call->connection;

	return varlink_outbox_affords(&connection->outbox, reply->size + VARLINK_ENVELOPE_BYTES) &&
	       varlink_user_take_push(connection->user, clock_usec(CLOCK_MONOTONIC), reply->size);
}

static int add_text(const char *text, size_t size, void *reply)
{
	buffer_add(reply, text, size);
	return 0;
}

/* Empty parameters may be left out, but are not: the smallest clients need no special case. */
HOT void varlink_reply_begin(struct buffer *reply)
{
	buffer_reset(reply);
	buffer_add_string(reply, "{\"parameters\":");
}

void varlink_reply_add(struct buffer *reply, json_t *value)
{
	if (json_dump_callback(value, add_text, reply, JSON_COMPACT | JSON_ENCODE_ANY) < 0)
		reply->failed = true;
	json_decref(value);
}

void varlink_error_encode(struct buffer *message, const char *error, json_t *parameters)
{
	varlink_reply_begin(message);
	varlink_reply_add(message, parameters);
	buffer_printf(message, ",\"error\":\"%s\"}%c", error, '\0');
}

json_t *varlink_limit_parameters(const char *limit, uint64_t value)
{
	return json_pack("{s:s,s:I}", "limit", limit, "value", (json_int_t)value);
}

static HOT void deliver(struct varlink_call *call, const struct buffer *message, bool continues,
                        struct varlink_broadcast *broadcast)
{
	if (!call->open)
		return;
	call->open = continues;
	if (message->failed)
		varlink_connection_close(call->connection);
	else if (call->silent)
		varlink_connection_update(call->connection);
	else
		varlink_connection_send(call->connection, message->data, message->size, broadcast);
}

void varlink_call_exceeded(struct varlink_call *call, const char *limit, uint64_t value)
{
	AUTO_CLEAR(buffer) message = { 0 };

	varlink_error_encode(&message, call->connection->pool->config.limit_error,
	                     varlink_limit_parameters(limit, value));
	deliver(call, &message, false, NULL);
}

static HOT void deliver_within_limits(struct varlink_call *call, const struct buffer *message,
                                      bool continues, struct varlink_broadcast *broadcast)
{
	if (message->size > VARLINK_MAX_REPLY_BYTES)
		varlink_call_exceeded(call, "replyBytes", VARLINK_MAX_REPLY_BYTES);
	else if (!varlink_outbox_affords(&call->connection->outbox, message->size))
		varlink_call_exceeded(call, "queuedBytes",
		                      call->connection->user->quota->user_queued_bytes);
	else
		deliver(call, message, continues, broadcast);
}

HOT void varlink_call_broadcast(struct varlink_call *call, struct buffer *reply, bool continues,
                                struct varlink_broadcast *broadcast)
{
	size_t size = reply->size;

	continues = continues && call->more;
	if (continues)
		buffer_add(reply, end_continues, sizeof(end_continues));
	else
		buffer_add(reply, end_last, sizeof(end_last));
	deliver_within_limits(call, reply, continues, broadcast);
	reply->size = size;
}

void varlink_call_send(struct varlink_call *call, struct buffer *reply, bool continues)
{
	varlink_call_broadcast(call, reply, continues, NULL);
}

void varlink_call_reply(struct varlink_call *call, json_t *parameters, bool continues)
{
	AUTO_CLEAR(buffer) reply = { 0 };

	varlink_reply_begin(&reply);
	varlink_reply_add(&reply, parameters);
	varlink_call_send(call, &reply, continues);
}

void varlink_call_error(struct varlink_call *call, const char *error, json_t *parameters)
{
	AUTO_CLEAR(buffer) message = { 0 };

	varlink_error_encode(&message, error, parameters);
	deliver_within_limits(call, &message, false, NULL);
}

void varlink_call_invalid(struct varlink_call *call, const char *parameter)
{
	varlink_call_error(call, "org.varlink.service.InvalidParameter",
	                   json_pack("{s:s}", "parameter", parameter));
}

void varlink_call_abort(struct varlink_call *call)
{
	varlink_connection_close(call->connection);
}
