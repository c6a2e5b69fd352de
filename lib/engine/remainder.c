#include "engine/remainder.h"

HOT enum reason remainder_refusal(const struct plan *plan, const struct backend *backend,
                                  size_t column)
{
	/* A difference between readings from different instants would be no count. */
	if ((backend && backend->ops->kind != BACKEND_BPF) ||
	    plan->columns[column].event->kind == EVENT_CGROUP)
		return REASON_UNSUPPORTED;
	return plan->config->remainder_events[column] ? REASON_NONE : REASON_DENIED;
}

void remainder_review(struct rows *rows, const struct plan *plan, const struct backend *backend)
{
	for (size_t i = 0; rows->remainder && i < plan->n_columns; i++) {
		struct tally *tally = &rows->remainder->tallies[i];

		if (!remainder_refusal(plan, backend, i))
			continue;
		if (!plan->config->remainder_events[i])
			tally_clear(tally);
		tally->withheld = true;
		tally->estimated |= tally->has_total;
	}
}

HOT void remainder_begin(struct rows *rows, const struct plan *plan, const struct backend *backend)
{
	if (!rows->remainder)
		return;
	rows_touch(rows, rows->remainder);
	for (size_t i = 0; i < plan->n_columns; i++)
		rows->remainder->tallies[i].withheld = remainder_refusal(plan, backend, i);
}
