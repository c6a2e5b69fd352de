/* Makes a reply from the text of one message. */
#pragma once

#include <jansson.h>

#include "client/counterd.h"
#include "client/rebuild.h"

/* -EBADMSG if the JSON is not of the right shape. `rebuild` is NULL unless the call has
 * changedOnly. */
int client_reply_parse(const char *text, size_t size, struct client_rebuild *rebuild,
                       struct counterd_reply **ret);

/* Lent, and not to be changed. NULL if it has none. Its sample is whole. */
const json_t *client_reply_parameters(const struct counterd_reply *reply);
