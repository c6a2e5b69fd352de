/* Saving the accounts, and squaring what was saved with what the ledger holds by now. */
#include "engine/bpf/accounts.h"

/* An account whose row has gone is as good as closed. */
static bool is_open(const struct account *account)
{
	return account->slot >= 0 && !(account->row && account->row->gone);
}

static HOT void save_account(const struct accounts *accounts, const struct account *account,
                             struct buffer *out)
{
	bool holds = account->row && accounts_hold_rows(accounts);

	SNAPSHOT_PUT(out, account->key, account->slot);
	snapshot_put_string(out, holds ? account->row->key : NULL);
	buffer_add(out, account->marks, accounts->wiring->n_marks * sizeof(*account->marks));
}

/* Both lists end with a key of 0. */
HOT void accounts_save(const struct accounts *accounts, struct buffer *out)
{
	const struct wiring *wiring = accounts->wiring;
	const struct account *account;

	snapshot_put(out, wiring->n_places);
	for (size_t i = 0; i < wiring->n_places; i++) {
		snapshot_put(out, wiring->places[i].word >= 0 ? wiring->places[i].tag : 0);
		snapshot_put(out, wiring->places[i].n_marks);
	}
	for (account = accounts->table; account; account = account->hh.next)
		if (is_open(account))
			save_account(accounts, account, out);
	snapshot_put(out, 0);

	for (size_t i = 0; i < accounts->n_retired; i++)
		SNAPSHOT_PUT(out, accounts->retired[i].key, accounts->retired[i].slot);
	snapshot_put(out, 0);
}

/* Where each saved mark goes in an account, or -1. */
struct mark_map {
	int *targets;
	size_t count;
};

static void mark_map_clear(struct mark_map *map)
{
	free(map->targets);
}

/* Returns the place that goes on from a saved one, or NULL. */
static const struct place *successor(struct accounts *accounts, uint64_t tag)
{
	const struct wiring *wiring = accounts->wiring;

	for (size_t i = 0; tag != 0 && i < wiring->n_places; i++) {
		if (wiring->places[i].tag != tag)
			continue;
		if (wiring->places[i].word >= 0)
			return &wiring->places[i];
		if (&wiring->places[i] != wiring_clock(wiring))
			engine_mark_gap(accounts->engine, NULL, i);
	}
	return NULL;
}

static int load_places(struct accounts *accounts, struct snapshot *in, struct mark_map *map)
{
	size_t n_places = snapshot_get_count(in);

	map->targets = calloc(n_places * TIMED_MARKS + 1, sizeof(*map->targets));
	if (!map->targets)
		return -ENOMEM;
	while (n_places-- > 0) {
		const struct place *place = successor(accounts, snapshot_get(in));
		unsigned n_marks = snapshot_get_below(in, TIMED_MARKS + 1);

		for (unsigned i = 0; i < n_marks; i++)
			map->targets[map->count++] =
			        place && i < place->n_marks ? (int)(place->first_mark + i) : -1;
	}
	return 0;
}

/* The state of a slot that is still that key's; otherwise LEDGER_ROW_FREE. */
static enum ledger_row_state state_of(struct ledger *ledger, int slot, uint64_t key)
{
	if (!ledger || !ledger_reach(ledger, slot) || ledger_header(ledger, slot)->key != key)
		return LEDGER_ROW_FREE;
	return ledger_header(ledger, slot)->state;
}

static int load_account(struct accounts *accounts, struct snapshot *in, uint64_t key,
                        const struct mark_map *map)
{
	int slot = (int)snapshot_get_below(in, INT32_MAX);
	const char *row_key = snapshot_get_string(in);
	struct row *row = row_key ? rows_find(&accounts->engine->rows, row_key) : NULL;
	struct account *account = NULL;

	if (account_find(accounts, key) || (row && !accounts_hold_rows(accounts)))
		return -EBADMSG;
	if (state_of(accounts->ledger, slot, key) >= LEDGER_ROW_LIVE) {
		account = account_new(accounts, key, slot);
		if (!account)
			return -ENOMEM;
		account->row = row;
		if (row)
			row->holders++;
	} else if (accounts->ledger && (row || !accounts_hold_rows(accounts))) {
		/* Its block was made just before a kill, and had not reached the fd store. */
		for (size_t i = 0; i < accounts->engine->plan.n_columns; i++)
			engine_mark_gap(accounts->engine, row, i);
	}
	for (size_t i = 0; i < map->count; i++) {
		uint64_t mark = snapshot_get(in);

		if (account && map->targets[i] >= 0)
			account->marks[map->targets[i]] = mark;
	}
	return 0;
}

static int load_retired(struct accounts *accounts, struct snapshot *in, uint64_t key)
{
	int slot = (int)snapshot_get_below(in, INT32_MAX);

	if (state_of(accounts->ledger, slot, key) != LEDGER_ROW_DROPPED)
		return 0;
	return accounts_retire(accounts, (struct slot_ref){ .slot = slot, .key = key });
}

int accounts_load(struct accounts *accounts, struct restore *restore)
{
	AUTO_CLEAR(mark_map) map = { 0 };
	struct snapshot *in = &restore->in;
	int r = load_places(accounts, in, &map);
	uint64_t key;

	while (r == 0 && (key = snapshot_get(in)) != 0)
		r = load_account(accounts, in, key, &map);
	while (r == 0 && (key = snapshot_get(in)) != 0)
		r = load_retired(accounts, in, key);
	return r == 0 && in->failed ? -EBADMSG : r;
}

static int compare_slots(const void *left, const void *right)
{
	const struct slot_ref *a = left, *b = right;

	return a->slot - b->slot;
}

static bool is_retired(const struct accounts *accounts, int slot)
{
	struct slot_ref key = { .slot = slot };

	return accounts->n_retired > 0 &&
	       bsearch(&key, accounts->retired, accounts->n_retired, sizeof(key), compare_slots);
}

int accounts_recover(struct accounts *accounts)
{
	struct ledger *ledger = accounts->ledger;

	if (accounts->n_retired > 0)
		qsort(accounts->retired, accounts->n_retired, sizeof(*accounts->retired),
		      compare_slots);
	for (int slot = ledger_next(ledger, -1); slot >= 0; slot = ledger_next(ledger, slot)) {
		const volatile struct ledger_header *header = ledger_header(ledger, slot);
		struct account *account = account_find(accounts, header->key);

		if (header->state < LEDGER_ROW_LIVE || is_retired(accounts, slot))
			continue;
		if (!account && !account_new(accounts, header->key, slot))
			return -ENOMEM;
		/* Its key has been given to a newer slot. */
		if (account && account->slot != slot && header->state == LEDGER_ROW_DROPPED)
			ledger_release(ledger, slot);
	}
	return 0;
}
