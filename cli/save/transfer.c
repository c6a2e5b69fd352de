#include "save/transfer.h"

#include <sys/param.h>

#include "base/base64.h"
#include "client/reply.h"
#include "history/describe.h"

int transfer_check_write(const struct transfer *transfer, int result, struct error *error)
{
	if (result == -EBADMSG)
		return error_set(error, result, "the history from %.300s is damaged",
		                 transfer->socket);
	if (result < 0)
		return error_set(error, result, "cannot write %.300s: %s", transfer->name,
		                 strerror(-result));
	return 0;
}

/* A file knows no `history`, and says only that it has no more. */
static enum history_limit limit_of(const struct past_range *range, uint64_t kept_since_usec,
                                   const char *name)
{
	for (enum history_limit limit = 0; limit < LIMIT_FILE; limit++)
		if (range->since_usec <= (kept_since_usec ?: UINT64_MAX) &&
		    strcmp(history_limit_name(limit), name) == 0)
			return limit;
	return LIMIT_FILE;
}

static int add_set(struct transfer *transfer, const struct catalog_set *set)
{
	const struct catalog_kept *kept = &set->kept;

	return history_file_add_set(
	        transfer->file, set->name, set->keep_usec,
	        limit_of(&transfer->range, kept->ticks_since_usec, kept->ticks_limit),
	        limit_of(&transfer->range, kept->since_usec, kept->limit), NULL);
}

static int add_block(struct transfer *transfer, uint64_t first_run, const json_t *parameters)
{
	uint64_t run = first_run + remote_number(parameters, "run");
	AUTO_CLEAR(buffer) block = { 0 };

	if (run <= first_run || !base64_decode(remote_text(parameters, "block"), &block))
		return -EBADMSG;
	if (block.failed)
		return -ENOMEM;
	transfer->n_runs = MAX(transfer->n_runs, run);
	return history_file_add_block(transfer->file, run, block.data, block.size, NULL);
}

static int add_alert(struct transfer *transfer, const char *set, const json_t *record)
{
	const struct stored_alert alert = {
		.set = set,
		.epoch = remote_text(record, "epoch"),
		.number = remote_number(record, "number"),
		.firing = remote_number(record, "firing"),
		.clock = { remote_number(record, "boot"),
		           (int64_t)remote_number(record, "offsetUsec") },
		.time_usec = remote_number(record, "timeUsec"),
		.json = remote_text(record, "text"),
	};

	return history_file_add_alert(transfer->file, &alert, NULL);
}

int transfer_set(struct transfer *transfer, const struct catalog_set *set, uint64_t *ret_skipped,
                 struct error *error)
{
	const struct past_query query = { .set = set, .range = transfer->range };
	const char *socket = transfer->socket;
	uint64_t first_run = transfer->n_runs, skipped = 0;
	AUTO(counterd) connection = NULL;
	bool more = true;
	int r;

	r = remote_connect(socket, &connection, error)
	            ?: remote_check(past_call_export(connection, &query), socket, error);
	while (r == 0 && more) {
		AUTO(counterd_reply) reply = NULL;
		const json_t *parameters;

		r = remote_wait(connection, socket, &reply, error)
		            ?: remote_check_reply(reply, socket, error);
		if (r < 0)
			return r;
		more = counterd_reply_continues(reply);
		skipped += counterd_reply_skipped(reply);
		parameters = client_reply_parameters(reply);
		if (json_is_string(json_object_get(parameters, "block")))
			r = add_block(transfer, first_run, parameters);
		if (r == 0 && json_is_object(json_object_get(parameters, "alert")))
			r = add_alert(transfer, set->name, json_object_get(parameters, "alert"));
		r = transfer_check_write(transfer, r, error);
	}
	if (r < 0)
		return r;
	*ret_skipped = skipped;
	return transfer_check_write(transfer, add_set(transfer, set), error);
}
