/* Says in words how a set and its events are doing. */
#pragma once

#include "engine/backend.h"

struct status_input {
	const struct plan *plan;
	const struct rows *rows;
	/* NULL if there could be none; `failure` then says why, and at which line. */
	struct backend *backend;
	const struct error *failure;
	struct origin failure_origin;
	/* Why it does not use BPF, and that its target matches nothing. Either may be empty. */
	const char *fallback;
	const char *unmatched;
};

/* REASON_NONE if it is counting; or failed, disabled, paused or unmatched. */
enum reason status_of_set(const struct status_input *input, struct error *ret_reason,
                          struct origin *ret_origin);

/* Why a column is not counting now, or REASON_NONE; and a sentence on it, or NULL. */
enum reason status_of_column(const struct status_input *input, size_t index, const char **ret_note);
