#include "engine/status.h"

static struct backend_status backend_status(const struct status_input *input)
{
	return input->backend ? input->backend->ops->status(input->backend)
	                      : (struct backend_status){ .failed = true };
}

static const char *backend_note(const struct status_input *input)
{
	return input->backend ? input->backend->ops->note(input->backend) : NULL;
}

/* If no column is counted: the first whose refusal someone can mend, or NULL. */
static const struct column *find_culprit(const struct plan *plan)
{
	const struct column *culprit = NULL;

	for (size_t i = 0; i < plan->n_columns; i++) {
		if (!plan->columns[i].refusal)
			return NULL;
		/* An event that the machine lacks is nobody's mistake. */
		if (!culprit && plan->columns[i].refusal != REASON_UNSUPPORTED)
			culprit = &plan->columns[i];
	}
	return culprit;
}

static void add_note(struct error *notes, const char *prefix, const char *note)
{
	if (note && note[0])
		error_format(notes, "%s%s%s%s", notes->message, notes->message[0] ? "; " : "",
		             prefix, note);
}

static void describe_running(const struct status_input *input, struct error *notes)
{
	add_note(notes, "", input->unmatched);
	add_note(notes, "not using BPF: ", input->fallback);
	add_note(notes, "", backend_note(input));
	if (input->rows->n_with[ROW_OMITTED] > 0 &&
	    input->rows->n_with[ROW_SHOWN] >= input->rows->max_shown) {
		struct error limit;

		error_format(&limit, "max-rows is %zu; raise it to show more targets",
		             input->rows->max_shown);
		add_note(notes, "", limit.message);
	}
}

enum reason status_of_set(const struct status_input *input, struct error *ret_reason,
                          struct origin *ret_origin)
{
	const struct plan *plan = input->plan;
	const struct column *culprit = find_culprit(plan);

	*ret_origin = plan->config->origin;
	ret_reason->message[0] = '\0';
	if (input->failure->message[0]) {
		*ret_reason = *input->failure;
		*ret_origin = input->failure_origin;
		return REASON_FAILED;
	}
	if (culprit) {
		error_format(ret_reason, "%s", culprit->note ?: reason_name(culprit->refusal));
		*ret_origin = plan->config->event_origins[culprit - plan->columns];
		return REASON_FAILED;
	}
	if (backend_status(input).failed) {
		error_format(ret_reason, "%s", backend_note(input) ?: "no target could be opened");
		return REASON_FAILED;
	}
	describe_running(input, ret_reason);
	if (!plan->enabled)
		return REASON_DISABLED;
	for (size_t i = 0; plan->paused && i < plan->n_columns; i++)
		if (!plan->columns[i].refusal && plan_takes_counter(plan, &plan->columns[i]))
			return REASON_PAUSED;
	return input->unmatched[0] ? REASON_UNMATCHED : REASON_NONE;
}

enum reason status_of_column(const struct status_input *input, size_t index, const char **ret_note)
{
	const struct plan *plan = input->plan;
	const struct column *column = &plan->columns[index];
	struct backend_status backend = backend_status(input);

	*ret_note = column->note;
	if (column->refusal)
		return column->refusal;
	if (backend.failed || input->failure->message[0])
		return REASON_FAILED;
	if (backend.n_omitted > 0 && !column->opened && column_is_countable(column)) {
		*ret_note = backend_note(input);
		return REASON_FAILED;
	}
	if (!plan->enabled)
		return REASON_DISABLED;
	if (plan->paused && plan_takes_counter(plan, column))
		return REASON_PAUSED;
	if (column->stuck)
		return REASON_UNSCHEDULED;
	if (column->starved && !plan->rotating)
		*ret_note =
		        "it got no hardware counter in the last interval: other users hold them";
	else if (column->hidden)
		*ret_note =
		        "another tool's BPF program may be hiding the tracepoint from perf events";
	return REASON_NONE;
}
