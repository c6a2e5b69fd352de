#include "state/records.h"

#include <errno.h>

#include "counter/evgroup.h"

#define WORD sizeof(uint64_t)

void *decode_array(struct snapshot *in, struct arena *arena, size_t count, size_t size,
                   size_t encoded_size)
{
	void *array = NULL;

	if (!in->failed && (encoded_size == 0 || count <= in->size / encoded_size))
		array = arena_new(arena, count, size);
	in->failed = !array;
	return array;
}

uint64_t *decode_words(struct snapshot *in, struct arena *arena, size_t count)
{
	uint64_t *words;

	if (DECODE_ARRAY(in, arena, words, count, WORD))
		snapshot_get_bytes(in, words, count * WORD);
	return words;
}

int decode_result(const struct snapshot *in, const struct arena *arena)
{
	if (arena->failed)
		return -ENOMEM;
	return in->failed ? -EBADMSG : 0;
}

void decode_set_head(struct snapshot *in, struct set_state *state)
{
	state->epoch = snapshot_get_string(in);
	state->generation = snapshot_get(in);
	state->config_digest = snapshot_get(in);
	state->config_enabled = snapshot_get(in);
	state->interval_usec = snapshot_get(in);
	state->seq = snapshot_get(in);
	state->since_usec = snapshot_get(in);
	state->deadline_usec = snapshot_get(in);
	state->late_ticks = snapshot_get(in);
}

void decode_columns(struct snapshot *in, struct arena *arena, struct counters_state *state)
{
	in->failed |= state->columns != NULL;
	state->n_columns = snapshot_get_below(in, EVGROUP_LIMIT);
	DECODE_ARRAY(in, arena, state->columns, state->n_columns, 4 * WORD);
	for (size_t i = 0; !in->failed && i < state->n_columns; i++) {
		state->columns[i].identity = snapshot_get(in);
		state->columns[i].binding = snapshot_get(in);
		state->columns[i].probe_offset = snapshot_get(in);
		state->columns[i].probe_version = snapshot_get(in);
	}
}

void decode_online_cpus(struct snapshot *in, struct arena *arena, struct counters_state *state)
{
	state->n_cpus = snapshot_get(in);
	DECODE_ARRAY(in, arena, state->cpus, state->n_cpus, 2 * WORD);
	for (size_t i = 0; !in->failed && i < state->n_cpus; i++) {
		state->cpus[i].cpu = (int)snapshot_get_below(in, CPU_LIMIT);
		state->cpus[i].stay = snapshot_get(in);
	}
}

static void decode_tally(struct snapshot *in, struct tally_state *tally)
{
	tally->total = snapshot_get(in);
	tally->flags = snapshot_get(in);
	if (!(tally->flags & TALLY_UNDER_WAY))
		return;
	tally->raw = snapshot_get(in);
	tally->extra = snapshot_get(in);
	tally->late = snapshot_get(in);
	tally->wanted = snapshot_get(in);
	tally->measured = snapshot_get(in);
}

static void decode_labels(struct snapshot *in, struct arena *arena, struct row_state *row)
{
	row->n_labels = snapshot_get(in);
	DECODE_ARRAY(in, arena, row->labels, row->n_labels, 2 * WORD);
	for (size_t i = 0; !in->failed && i < row->n_labels; i++) {
		row->labels[i].label = snapshot_get(in);
		row->labels[i].text = snapshot_get_string(in);
	}
}

void decode_rows(struct snapshot *in, struct arena *arena, bool with_labels,
                 struct engine_state *state)
{
	size_t n_columns = state->counters.n_columns;

	in->failed |= !state->counters.columns;
	state->n_rows = snapshot_get(in);
	DECODE_ARRAY(in, arena, state->rows, state->n_rows, 6 * WORD);
	for (size_t r = 0; !in->failed && r < state->n_rows; r++) {
		struct row_state *row = &state->rows[r];

		row->key = snapshot_get_string(in);
		row->name = snapshot_get_string(in);
		row->flags = snapshot_get(in);
		row->id = snapshot_get(in);
		row->serial = snapshot_get(in);
		row->absence = snapshot_get(in);
		in->failed |= !row->key;
		if (with_labels)
			decode_labels(in, arena, row);
		DECODE_ARRAY(in, arena, row->tallies, n_columns, 2 * WORD);
		for (size_t i = 0; !in->failed && i < n_columns; i++)
			decode_tally(in, &row->tallies[i]);
	}
}

void decode_cpu_rows(struct snapshot *in, struct arena *arena, struct engine_state *state)
{
	struct cpu_row_state *row;

	for (const char *key; (key = snapshot_get_string(in));) {
		if (!DECODE_ARRAY(in, arena, row, 1, WORD))
			return;
		row->key = key;
		row->cpu = (int)snapshot_get_below(in, CPU_LIMIT);
		row->next = TAKE(state->cpu_rows, row);
	}
}

static void decode_member(struct snapshot *in, struct arena *arena, size_t n_columns,
                          size_t n_slots, struct member_state *member)
{
	member->column = snapshot_get(in);
	if (member->column < n_columns)
		member->part = snapshot_get(in);
	else if (member->column != MEMBER_CLOCK)
		member->column = MEMBER_LEADER;
	if (DECODE_ARRAY(in, arena, member->slots, n_slots, sizeof(*member->slots)))
		snapshot_get_bytes(in, member->slots, n_slots * sizeof(*member->slots));
}

static void decode_group(struct snapshot *in, struct arena *arena, size_t n_columns,
                         size_t n_threads, struct group_state *group)
{
	group->n_cpus = snapshot_get_below(in, CPU_LIMIT + 1);
	DECODE_ARRAY(in, arena, group->cpus, group->n_cpus, WORD);
	for (size_t i = 0; !in->failed && i < group->n_cpus; i++) {
		group->cpus[i] = (int)snapshot_get_below(in, CPU_LIMIT + 1) - 1;
		in->failed |= i > 0 && group->cpus[i] <= group->cpus[i - 1];
	}
	group->flags = (unsigned)snapshot_get(in);
	group->n_members = snapshot_get_below(in, EVGROUP_LIMIT + 1);
	in->failed |= group->n_cpus == 0 || group->n_members == 0;
	DECODE_ARRAY(in, arena, group->members, group->n_members, WORD);
	for (size_t i = 0; !in->failed && i < group->n_members; i++)
		decode_member(in, arena, n_columns, group->n_cpus * n_threads, &group->members[i]);
}

static void decode_evlist(struct snapshot *in, struct arena *arena, size_t n_columns,
                          struct evlist_state *evlist)
{
	evlist->n_threads = snapshot_get_count(in);
	evlist->n_groups = snapshot_get(in);
	in->failed |= evlist->n_threads == 0;
	DECODE_ARRAY(in, arena, evlist->groups, evlist->n_groups, 4 * WORD);
	for (size_t i = 0; !in->failed && i < evlist->n_groups; i++)
		decode_group(in, arena, n_columns, evlist->n_threads, &evlist->groups[i]);
}

struct target_state *decode_target(struct snapshot *in, struct arena *arena, size_t n_columns)
{
	struct target_state *target;

	if (!DECODE_ARRAY(in, arena, target, 1, 5 * WORD))
		return NULL;
	target->kind = snapshot_get(in);
	target->number = snapshot_get(in);
	snapshot_get_bytes(in, &target->pid, sizeof(target->pid));
	snapshot_get_bytes(in, &target->tid, sizeof(target->tid));
	target->role = (unsigned)snapshot_get_below(in, UINT32_MAX);
	target->n_evlists = snapshot_get(in);
	DECODE_ARRAY(in, arena, target->evlists, target->n_evlists, 2 * WORD);
	for (size_t i = 0; !in->failed && i < target->n_evlists; i++)
		decode_evlist(in, arena, n_columns, &target->evlists[i]);
	return in->failed ? NULL : target;
}
