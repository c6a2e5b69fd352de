#include <errno.h>

#include "base/array.h"
#include "set/history_breakdown.h"

/* The entries of a list_state's `told`, in the order of their positions. */
struct told {
	uint64_t position;
	union {
		char *name;
		uint64_t bound;
	};
	uint64_t total;
};

struct changed_value {
	struct value *value;
	/* Where its parts, and behind them its buckets, are among the record's subtotals. */
	size_t first;
	struct breakdown breakdown;
};

void breakdown_reader_clear(struct breakdown_reader *reader)
{
	arena_clear(&reader->arena);
	free(reader->names);
	free(reader->subtotals);
	free(reader->changed);
	*reader = (struct breakdown_reader){ 0 };
}

void breakdown_reader_begin_record(struct breakdown_reader *reader, bool whole)
{
	reader->n_subtotals = reader->n_changed = 0;
	if (!whole)
		return;
	arena_clear(&reader->arena);
	reader->n_names = 0;
}

static int read_name(struct breakdown_reader *reader, struct snapshot *in, char **ret)
{
	uint64_t number = snapshot_get_varint(in);

	if (number > reader->n_names)
		return -EBADMSG;
	if (number == reader->n_names) {
		const char *name = snapshot_get_bare_string(in);
		size_t size = strlen(name) + 1;
		char *copy = arena_new(&reader->arena, size, 1);

		if (!copy || ARRAY_RESERVE(reader->names, reader->names_capacity, number + 1) < 0)
			return -ENOMEM;
		reader->names[reader->n_names++] = memcpy(copy, name, size);
	}
	*ret = reader->names[number];
	return 0;
}

static struct told *told_at(const struct list_state *state, size_t index)
{
	return (index + 1) * sizeof(struct told) <= state->told.size
	               ? (struct told *)state->told.data + index
	               : NULL;
}

static int read_told(struct breakdown_reader *reader, struct list_state *state, size_t index,
                     uint64_t position, bool named, struct snapshot *in)
{
	struct told told = { .position = position };
	size_t offset = index * sizeof(told);
	int r = 0;

	if (named)
		r = read_name(reader, in, &told.name);
	else
		told.bound = snapshot_get_varint(in);
	told.total = snapshot_get_varint(in);
	if (r < 0)
		return r;
	if (!buffer_reserve(&state->told, sizeof(told)))
		return -ENOMEM;
	memmove(state->told.data + offset + sizeof(told), state->told.data + offset,
	        state->told.size - offset);
	memcpy(state->told.data + offset, &told, sizeof(told));
	state->told.size += sizeof(told);
	return 0;
}

/* Merging and JSON rely on keys being in order, and so different. */
static int add_subtotal(struct breakdown_reader *reader, const struct told *told, uint64_t delta,
                        bool named, bool first)
{
	struct subtotal *subtotal;

	if (ARRAY_RESERVE(reader->subtotals, reader->subtotals_capacity, reader->n_subtotals + 1) <
	    0)
		return -ENOMEM;
	subtotal = &reader->subtotals[reader->n_subtotals++];
	*subtotal = (struct subtotal){ .delta = delta, .total = told->total };
	if (named)
		subtotal->name = told->name;
	else
		subtotal->bound = told->bound;
	if (!first && (named ? strcmp(subtotal[-1].name, told->name) >= 0
	                     : subtotal[-1].bound >= told->bound))
		return -EBADMSG;
	return 0;
}

static int read_list(struct breakdown_reader *reader, struct list_state *state, bool named,
                     struct snapshot *in, size_t *count)
{
	uint64_t number = snapshot_get_varint(in), position = 0;
	size_t index = 0;

	if (number == LIST_RESET) {
		buffer_reset(&state->told);
		number = snapshot_get_varint(in);
	}
	for (; number > LIST_RESET && !in->failed; number = snapshot_get_varint(in), position++) {
		struct told *told;
		int r = 0;

		if (number & 1)
			position += snapshot_get_varint(in);
		while ((told = told_at(state, index)) && told->position < position)
			index++;
		if (!told || told->position != position)
			r = read_told(reader, state, index, position, named, in);
		if (r < 0)
			return r;
		told = (struct told *)state->told.data + index++;
		told->total += number >> 1;
		r = add_subtotal(reader, told, number >> 1, named, (*count)++ == 0);
		if (r < 0)
			return r;
	}
	return number == LIST_END && !in->failed ? 0 : -EBADMSG;
}

static int read_parts(struct breakdown_reader *reader, struct list_state *state,
                      struct snapshot *in, struct breakdown *breakdown)
{
	int r = read_list(reader, state, true, in, &breakdown->n_parts);
	uint64_t marks = r == 0 && breakdown->n_parts > 0 ? snapshot_get_varint(in) : 0;

	breakdown->sampled = marks & MARK_SAMPLED;
	breakdown->estimated = marks & MARK_ESTIMATED;
	return r ?: in->failed ? -EBADMSG : 0;
}

int breakdowns_read(struct breakdown_reader *reader, struct list_state *states,
                    const struct layout *layout, struct value *values, struct snapshot *in)
{
	for (size_t i = 0; i < layout->n_events; i++) {
		struct changed_value changed = { &values[i], reader->n_subtotals };
		int r = 0;

		if (layout->events[i].keyed)
			r = read_parts(reader, states++, in, &changed.breakdown);
		if (r == 0 && layout->events[i].histogram)
			r = read_list(reader, states++, false, in, &changed.breakdown.n_buckets);
		if (r < 0)
			return r;
		if (reader->n_subtotals == changed.first)
			continue;
		if (ARRAY_RESERVE(reader->changed, reader->changed_capacity,
		                  reader->n_changed + 1) < 0)
			return -ENOMEM;
		reader->changed[reader->n_changed++] = changed;
	}
	return 0;
}

void breakdown_reader_lend(struct breakdown_reader *reader)
{
	for (size_t i = 0; i < reader->n_changed; i++) {
		struct changed_value *changed = &reader->changed[i];

		changed->breakdown.parts = reader->subtotals + changed->first;
		changed->breakdown.buckets = changed->breakdown.parts + changed->breakdown.n_parts;
		changed->value->breakdown = &changed->breakdown;
	}
}
