#include "state/version1.h"

#include "state/records.h"

/* The most values that an account kept for one event. */
#define PLACE_VALUES 4

static void decode_perf(struct snapshot *in, struct arena *arena, struct engine_state *state)
{
	struct target_state **end = &state->counters.targets;

	for (size_t i = 0; i < ARRAY_SIZE(state->watches); i++)
		state->watches[i] = snapshot_get_section(in);
	while (in->size > 0 && !in->failed) {
		const char *row_key = snapshot_get_string(in);

		*end = decode_target(in, arena, state->counters.n_columns);
		if (!*end)
			return;
		(*end)->row_key = row_key;
		end = &(*end)->next;
	}
}

/* The list ends with a key of 0. */
static void decode_accounts(struct snapshot *in, struct arena *arena, size_t n_values, bool retired,
                            struct v1_maps_state *maps)
{
	struct v1_account_state *account;

	for (uint64_t key; (key = snapshot_get(in)) != 0;) {
		if (!DECODE_ARRAY(in, arena, account, 1, 0))
			return;
		account->key = key;
		account->slot = (unsigned)snapshot_get_below(in, INT32_MAX);
		account->retired = retired;
		if (!retired) {
			account->row_key = snapshot_get_string(in);
			account->last = decode_words(in, arena, n_values);
		}
		account->next = TAKE(maps->accounts, account);
	}
}

static void decode_bpf(struct snapshot *in, struct arena *arena, struct engine_state *state)
{
	struct v1_maps_state *maps = &state->v1_maps;
	size_t n_values = 0;

	maps->token = snapshot_get(in);
	/* The maps keep these counters open, and hold all that they counted. */
	decode_target(in, arena, state->counters.n_columns);
	maps->n_places = snapshot_get(in);
	/* The last place is the clock's. */
	in->failed |= maps->n_places != state->counters.n_columns + 1;
	DECODE_ARRAY(in, arena, maps->places, maps->n_places, 0);
	for (size_t i = 0; !in->failed && i < maps->n_places; i++) {
		maps->places[i].tag = snapshot_get(in);
		maps->places[i].n_values = snapshot_get_below(in, PLACE_VALUES + 1);
		n_values += maps->places[i].n_values;
	}
	decode_accounts(in, arena, n_values, false, maps);
	decode_accounts(in, arena, 0, true, maps);
}

/* Version 1 did not say so, but a target that has matched has left counts or counters. */
static bool has_matched(const struct engine_state *state)
{
	for (size_t r = 0; r < state->n_rows; r++)
		for (size_t i = 0; i < state->counters.n_columns; i++)
			if (state->rows[r].tallies[i].total > 0)
				return true;
	return state->counters.targets || state->v1_maps.accounts;
}

static void decode_engine(struct snapshot *in, struct arena *arena, struct engine_state *state)
{
	const char *backend;

	state->last_serial = snapshot_get(in);
	state->flags = snapshot_get(in);
	state->wall_mark_usec = snapshot_get(in);
	state->target_digest = snapshot_get(in);
	decode_columns(in, arena, &state->counters);
	decode_rows(in, arena, false, state);
	decode_online_cpus(in, arena, &state->counters);
	decode_cpu_rows(in, arena, state);
	/* Why BPF was not used, which is found out anew. */
	snapshot_get_string(in);

	backend = snapshot_get_string(in) ?: "";
	if (strcmp(backend, "perf") == 0) {
		state->backend = BACKEND_PERF;
		decode_perf(in, arena, state);
	} else if (strcmp(backend, "bpf") == 0) {
		state->backend = BACKEND_V1_BPF;
		decode_bpf(in, arena, state);
	}
	if (!in->failed && has_matched(state))
		state->flags |= ENGINE_MATCHED;
}

int version1_decode_set(struct snapshot in, struct set_state *state)
{
	struct snapshot engine;

	decode_set_head(&in, state);
	engine = snapshot_get_section(&in);
	decode_engine(&engine, &state->arena, &state->engine);
	state->alerts = snapshot_get_section(&in);
	state->history = snapshot_get_section(&in);
	in.failed |= engine.failed;
	return decode_result(&in, &state->arena);
}
