#include <errno.h>
#include <limits.h>
#include <sys/param.h>

#include "set/history_breakdown.h"

static const struct breakdown empty;

/* Returns whether any has a delta. */
static HOT bool observe_list(struct list_state *state, const struct subtotal *list, size_t count)
{
	const uint64_t factor = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t before = count, after = count, deltas = 0;

	for (size_t i = 0; i < count; i++) {
		/* Of a part, it is the address of its name, which stays as long as the part does.
		 */
		uint64_t key = list[i].bound;

		before = (before * factor + key) * factor + list[i].total - list[i].delta;
		after = (after * factor + key) * factor + list[i].total;
		deltas |= list[i].delta;
	}
	if (TAKE(state->fingerprint, after) != before)
		buffer_reset(&state->told);
	return deltas != 0;
}

HOT bool breakdowns_observe(struct list_state *states, const struct layout *layout,
                            const struct value *values)
{
	bool changed = false;

	for (size_t i = 0; i < layout->n_events; i++) {
		const struct breakdown *breakdown = values[i].breakdown ?: &empty;

		if (layout->events[i].keyed)
			changed |= observe_list(states++, breakdown->parts, breakdown->n_parts);
		if (layout->events[i].histogram)
			changed |= observe_list(states++, breakdown->buckets, breakdown->n_buckets);
	}
	return changed;
}

static int add_name(struct buffer *out, struct name_table *names, const char *name)
{
	size_t n_known = names->count;
	int number = name_table_add(names, name);

	if (number < 0)
		return number;
	snapshot_put_varint(out, (uint64_t)number);
	if ((size_t)number == n_known)
		buffer_add(out, name, strlen(name) + 1);
	return 0;
}

static int begin_telling(struct list_state *state, size_t size, struct buffer *out)
{
	char *bits;

	buffer_reset(&state->told);
	bits = buffer_reserve(&state->told, size);
	if (!bits)
		return -ENOMEM;
	memset(bits, 0, size);
	state->told.size = size;
	snapshot_put_varint(out, LIST_RESET);
	return 0;
}

/* names is NULL for buckets. Returns whether any had a delta, or a negative errno. */
static HOT int write_list(struct list_state *state, const struct subtotal *list, size_t count,
                          struct name_table *names, struct buffer *out)
{
	size_t size = howmany(count, CHAR_BIT), next = 0;

	for (size_t i = 0; i < count; i++) {
		unsigned char *bits, bit = (unsigned char)(1U << i % CHAR_BIT);

		if (list[i].delta == 0)
			continue;
		if (state->told.size != size && begin_telling(state, size, out) < 0)
			return -ENOMEM;
		snapshot_put_varint(out, list[i].delta << 1 | (i > next));
		if (i > next)
			snapshot_put_varint(out, i - next);
		next = i + 1;

		bits = (unsigned char *)state->told.data + i / CHAR_BIT;
		if (*bits & bit)
			continue;
		*bits |= bit;
		if (!names)
			snapshot_put_varint(out, list[i].bound);
		else if (add_name(out, names, list[i].name) < 0)
			return -ENOMEM;
		snapshot_put_varint(out, list[i].total - list[i].delta);
	}
	snapshot_put_varint(out, LIST_END);
	return next > 0;
}

static HOT int write_parts(struct list_state *state, const struct breakdown *breakdown,
                           struct name_table *names, struct buffer *out)
{
	int r = write_list(state, breakdown->parts, breakdown->n_parts, names, out);

	if (r > 0)
		snapshot_put_varint(out, (breakdown->sampled ? MARK_SAMPLED : 0) |
		                                 (breakdown->estimated ? MARK_ESTIMATED : 0));
	return r;
}

HOT int breakdowns_write(struct list_state *states, const struct layout *layout,
                         const struct value *values, struct name_table *names, struct buffer *out)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < layout->n_events; i++) {
		const struct breakdown *breakdown = values[i].breakdown ?: &empty;

		if (layout->events[i].keyed)
			r = write_parts(states++, breakdown, names, out);
		if (r >= 0 && layout->events[i].histogram)
			r = write_list(states++, breakdown->buckets, breakdown->n_buckets, NULL,
			               out);
	}
	return MIN(r, 0);
}
