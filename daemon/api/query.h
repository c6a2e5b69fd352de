/* The methods that answer at once and change nothing. */
#pragma once

#include "api/reply.h"

void query_list(struct varlink_call *call, const struct manager *manager);

/* The encoder and the buffer are the caller's, so that their memory serves the next call too. */
void query_read(struct varlink_call *call, const struct manager *manager,
                struct sample_encoder *encoder, struct buffer *reply);

void query_status(struct varlink_call *call, const struct manager *manager, size_t n_clients);
