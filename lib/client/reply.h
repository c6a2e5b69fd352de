/* Makes a reply from the text of one message. */
#pragma once

#include "client/counterd.h"

/* -EBADMSG if the JSON is not of the right shape. */
int client_reply_parse(const char *text, size_t size, struct counterd_reply **ret);
