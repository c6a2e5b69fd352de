/*
 * A call, as its method sees it. The method either ends it before returning, or holds it and ends
 * it later. No function here calls back, and those that send do nothing once the call has ended, so
 * a sender can walk a list of calls without the list changing under it.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "varlink/broadcast.h"
#include "varlink/config.h"

/* With its NUL. systemd's clients take no more. */
#define VARLINK_MAX_REPLY_BYTES ((size_t)16 * 1024 * 1024)

/* Room for all that a reply has around its one large parameter. */
#define VARLINK_ENVELOPE_BYTES 256

/* Parameters that passed the method's table; only until the method returns. NULL if absent. */
json_t *varlink_call_get(const struct varlink_call *call, const char *name);
const char *varlink_call_string(const struct varlink_call *call, const char *name);
uint64_t varlink_call_uint(const struct varlink_call *call, const char *name, uint64_t absent);

/* Who made the connection, and whether that user may call privileged methods. */
uid_t varlink_call_uid(const struct varlink_call *call);
pid_t varlink_call_pid(const struct varlink_call *call);
bool varlink_call_is_privileged(const struct varlink_call *call);

void varlink_call_hold(struct varlink_call *call, const struct varlink_call_ops *ops,
                       void *userdata);

/* While on, `produce` is called whenever the client has room and its user has time. */
void varlink_call_pace(struct varlink_call *call, bool on);

/*
 * For replies that are pushed unpaced, and can be missed. Ask first whether the call is open and
 * its client keeps up, and then whether its user can afford the reply. A yes is charged.
 */
bool varlink_call_has_room(const struct varlink_call *call);
bool varlink_call_admit(struct varlink_call *call, const struct buffer *reply);

/*
 * These take the parameters. NULL means that memory ran out, and closes the connection. A reply
 * past a limit ends the call with the server's limit error instead.
 */
void varlink_call_reply(struct varlink_call *call, json_t *parameters, bool continues);
void varlink_call_error(struct varlink_call *call, const char *error, json_t *parameters);

void varlink_call_invalid(struct varlink_call *call, const char *parameter);
void varlink_call_exceeded(struct varlink_call *call, const char *limit, uint64_t value);

/* Closes the connection, for want of memory. */
void varlink_call_abort(struct varlink_call *call);

/*
 * To encode once for many calls: begin a reply, append its parameters as one JSON object, and send
 * it to each. Sending leaves the buffer as it was.
 */
void varlink_reply_begin(struct buffer *reply);
/* Takes the value. NULL fails the buffer. */
void varlink_reply_add(struct buffer *reply, json_t *value);
void varlink_call_send(struct varlink_call *call, struct buffer *reply, bool continues);
/* The same, for a reply that goes to many calls. Without a broadcast it is just sent. */
void varlink_call_broadcast(struct varlink_call *call, struct buffer *reply, bool continues,
                            struct varlink_broadcast *broadcast);

/* A whole error message, with its NUL. Takes the parameters. */
void varlink_error_encode(struct buffer *message, const char *error, json_t *parameters);
json_t *varlink_limit_parameters(const char *limit, uint64_t value);
