/* The methods that answer at once and change nothing. */
#pragma once

#include "api/paced_job.h"
#include "history/clock_steps.h"

/* As history_present_now(). The set may be NULL. */
struct history_present query_present(const struct manager *manager, const struct set *set);

/* A Set, without what it keeps. `owner` may be NULL. NULL if memory ran out. */
json_t *query_describe_set(struct set *set, const struct open_client *owner);

/* The same with keepUsec and kept. */
json_t *query_describe_configured(const struct manager *manager, struct set *set);

/* It is not yet known what the store has, but a paced_job will find out. */
bool query_awaits_store(const struct manager *manager);

void query_list(struct varlink_call *call, const struct manager *manager, struct paced_jobs *jobs);

/* The encoder and the buffer are the caller's, so that their memory serves the next call too. */
void query_read(struct varlink_call *call, const struct manager *manager,
                struct sample_encoder *encoder, struct buffer *reply);

void query_status(struct varlink_call *call, const struct manager *manager, size_t n_clients);
