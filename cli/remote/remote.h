/* Calls to the daemon through libcounterd, with each failure put into words. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "client/counterd.h"

DEFINE_AUTO(counterd, counterd_close)
DEFINE_AUTO(counterd_reply, counterd_reply_free)

/* With --file, `socket` is its name, and the other end is a thread that reads it. */
int remote_connect(const char *socket, struct counterd **ret, struct error *error);

/* Passes on a result of libcounterd, and describes it if it is a failure. */
int remote_check(int result, const char *socket, struct error *error);

/* 0 unless the reply is an error. For an unknown set, it asks the daemon which it has. */
int remote_check_reply(const struct counterd_reply *reply, const char *socket, struct error *error);

/* Always -ENOENT, with the nearest name among `sets`: an array as List has it, or NULL. */
int remote_no_such_set(const json_t *sets, const char *name, struct error *error);

bool remote_is_error(const struct counterd_reply *reply, const char *name);

/* The next reply, which may be an error. It gives up after a minute. */
int remote_wait(struct counterd *connection, const char *socket, struct counterd_reply **ret,
                struct error *error);

/* One call on a connection of its own. set may be NULL. The reply may be an error. */
int remote_ask(const char *socket, const char *method, const char *set, struct counterd_reply **ret,
               struct error *error);

/* Likewise, but an error is a failure, and the result is the reply's parameters. */
int remote_call(const char *socket, const char *method, const char *set, json_t **ret,
                struct error *error);

/* A new reference. NULL if it has none, or memory ran out. */
json_t *remote_parameters(const struct counterd_reply *reply);

/* A string field, or "". */
const char *remote_text(const json_t *object, const char *key);
uint64_t remote_number(const json_t *object, const char *key);
