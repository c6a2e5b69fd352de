#include "engine/rows/tally.h"

#include <sys/param.h>

#include "base/cleanup.h"

/* A share is printed with six decimals, and an estimate must show as neither 0 nor 1. */
#define COVERAGE_STEP 1e-6f

HOT void tally_add(struct tally *tally, struct counts span, uint64_t *owed)
{
	uint64_t measured = MIN(span.running, span.enabled);

	tally_add_exact(tally, span.value);
	tally->wanted += span.enabled;
	tally->measured += measured;
	if (!owed)
		return;
	if (measured == 0) {
		*owed += span.enabled;
		return;
	}
	tally->extra += counts_gain(counts_scale(span.value, span.enabled, measured), span.value);
	if (*owed > 0) {
		tally->late += counts_scale(span.value, *owed, measured);
		tally->estimated = true;
		*owed = 0;
	}
}

HOT struct value tally_peek(const struct tally *tally, enum reason reason)
{
	struct value value = {
		.delta = tally->raw & TOTAL_MASK,
		.total = (tally->total + tally->raw) & TOTAL_MASK,
		.coverage = 1,
		.reason = (uint8_t)reason,
		/* A total that has wrapped lacks counts. */
		.estimated = tally->estimated || tally->incomplete ||
		             tally->raw > TOTAL_MASK - tally->total,
		.incomplete = tally->incomplete,
	};

	if (tally->measured < tally->wanted) {
		float share = (float)((double)tally->measured / (double)tally->wanted);

		value.estimated = true;
		if (!reason && tally->measured == 0 && tally->raw == 0)
			value.reason = REASON_UNSCHEDULED;
		if (!value.reason)
			value.coverage = MIN(MAX(share, COVERAGE_STEP), 1 - COVERAGE_STEP);
	}
	if (value.reason)
		value.delta = 0;
	/* A stopped counter is open, and its 0 is true. */
	value.has_total = tally->has_total || !value.reason || reason == REASON_DISABLED ||
	                  reason == REASON_PAUSED;
	return value;
}

HOT struct value tally_close(struct tally *tally, enum reason reason)
{
	struct value value = tally_peek(tally, reason);

	if (!value.reason)
		value.delta = MIN(value.delta + MIN(tally->extra, TOTAL_MASK), TOTAL_MASK);
	value.total = (value.total + tally->extra + tally->late) & TOTAL_MASK;
	tally->total = value.total;
	tally->has_total = value.has_total;
	tally->estimated = value.estimated;
	tally_restart(tally);
	return value;
}

void tally_shift(struct tally *tally, unsigned bits)
{
	tally->total >>= bits;
	tally->raw >>= bits;
	tally->extra >>= bits;
	tally->late >>= bits;
}

HOT void tallies_save(const struct tally *tallies, size_t count, struct buffer *out)
{
	for (const struct tally *t = tallies; t < tallies + count; t++) {
		bool under_way = t->raw | t->extra | t->late | t->wanted | t->measured;

		SNAPSHOT_PUT(out, t->total,
		             (t->served ? TALLY_SERVED : 0) | (t->has_total ? TALLY_HAS_TOTAL : 0) |
		                     (t->estimated ? TALLY_ESTIMATED : 0) |
		                     (t->incomplete ? TALLY_INCOMPLETE : 0) |
		                     (under_way ? TALLY_UNDER_WAY : 0));
		if (under_way)
			SNAPSHOT_PUT(out, t->raw, t->extra, t->late, t->wanted, t->measured);
	}
}

struct tally tally_restore(const struct tally_state *saved)
{
	return (struct tally){
		.total = saved->total,
		.raw = saved->raw,
		.extra = saved->extra,
		.late = saved->late,
		.wanted = saved->wanted,
		.measured = saved->measured,
		.served = saved->flags & TALLY_SERVED,
		.incomplete = saved->flags & TALLY_INCOMPLETE,
		.has_total = saved->flags & TALLY_HAS_TOTAL,
		.estimated = saved->flags & TALLY_ESTIMATED,
	};
}
