#include "engine/bpf/accounts.h"

#include <sys/param.h>

#include "base/array.h"

/* A release is a system call. So many take about a millisecond. */
#define RELEASES_PER_TURN 512

void accounts_clear(struct accounts *accounts)
{
	struct account *account = accounts->table;

	HASH_CLEAR(hh, accounts->table);
	while (account)
		free(TAKE(account, account->hh.next));
	free(TAKE_PTR(accounts->retired));
	ledger_free(TAKE_PTR(accounts->ledger));
}

struct account *account_new(struct accounts *accounts, uint64_t key, int slot)
{
	struct account *account =
	        calloc(1, sizeof(*account) + accounts->wiring->n_marks * sizeof(*account->marks));

	if (!account)
		return NULL;
	account->key = key;
	account->slot = slot;
	HASH_ADD(hh, accounts->table, key, sizeof(key), account);
	if (!HASH_ADDED(account))
		free(TAKE_PTR(account));
	return account;
}

struct account *account_find(const struct accounts *accounts, uint64_t key)
{
	struct account *account;

	HASH_FIND(hh, accounts->table, &key, sizeof(key), account);
	return account;
}

void account_enqueue(struct account *account, struct account **queue)
{
	if (account->queue)
		DL_DELETE(*account->queue, account);
	account->queue = queue;
	if (queue)
		DL_APPEND(*queue, account);
}

/* What one of a place's sums has gained over its mark. */
static uint64_t take_gain(const struct ledger *ledger, struct account *account,
                          const struct place *place, unsigned which, bool commit)
{
	uint64_t *mark = &account->marks[place->first_mark + which];
	uint64_t gain = *ledger_sum(ledger, account->slot, place->word + which) - *mark;

	/* Sums wrap. On some kernels an event's times can also step back a little. */
	if (gain > INT64_MAX)
		return 0;
	if (commit)
		*mark += gain;
	return gain;
}

static struct counts take_span(const struct ledger *ledger, struct account *account,
                               const struct place *place, bool commit)
{
	struct counts span = { .value = take_gain(ledger, account, place, MARK_VALUE, commit) };

	if (place->kind == LEDGER_WORD_TIMED) {
		span.running = take_gain(ledger, account, place, MARK_RUNNING, commit);
		span.enabled =
		        span.running + take_gain(ledger, account, place, MARK_MISSED, commit);
	}
	return span;
}

/* Whether a 0 in that place is a true one. */
static bool is_served(const struct ledger *ledger, const struct account *account,
                      const struct place *place)
{
	uint32_t cpu = (uint32_t)account->key;

	if (ledger->control->options.mode == LEDGER_CGROUP_CPUS)
		return cpu < ledger->n_cpus && ledger_is_plugged(ledger, place->word, (int)cpu);
	return place->plugged;
}

static void add_timed(struct account *account, size_t column, const struct place *place,
                      struct counts span, bool commit)
{
	uint64_t *mark = &account->marks[place->first_mark + MARK_OWED], owed = *mark;

	tally_add(&account->row->tallies[column], span, &owed);
	if (commit)
		*mark = owed;
}

void account_collect(struct accounts *accounts, struct account *account, bool commit)
{
	const struct wiring *wiring = accounts->wiring;
	const struct ledger *ledger = accounts->ledger;
	const struct place *clock = wiring_clock(wiring);
	uint64_t on_cpu = 0;

	if (account->slot < 0)
		return;
	if (clock->word >= 0)
		on_cpu = take_span(ledger, account, clock, commit).enabled;
	for (size_t column = 0; column < wiring->n_places - 1; column++) {
		const struct place *place = &wiring->places[column];
		struct counts span;

		if (place->word < 0)
			continue;
		span = take_span(ledger, account, place, commit);
		if (!account->row || (span.value == 0 && !is_served(ledger, account, place)))
			continue;
		if (!ledger->control->options.has_times) {
			span.enabled = wiring->machine->tallies[column].wanted;
			span.running = wiring->machine->tallies[column].measured;
		} else if (place->interrupted) {
			span.enabled = MAX(span.enabled, on_cpu);
		}
		if (place->kind == LEDGER_WORD_TIMED)
			add_timed(account, column, place, span, commit);
		else
			tally_add_exact(&account->row->tallies[column], span.value);
	}
}

static void retire(struct accounts *accounts, const struct account *account)
{
	/* Out of memory, only the safety against a kill is lost. */
	if (ARRAY_RESERVE(accounts->retired, accounts->retired_capacity, accounts->n_retired + 1) <
	    0)
		ledger_release(accounts->ledger, account->slot);
	else
		accounts->retired[accounts->n_retired++] =
		        (struct slot_ref){ .slot = account->slot, .key = account->key };
}

void account_close(struct accounts *accounts, struct account *account)
{
	if (account->slot >= 0) {
		if (ledger_header(accounts->ledger, account->slot)->state != LEDGER_ROW_DROPPED)
			ledger_drop(accounts->ledger, account->slot);
		account_collect(accounts, account, true);
		retire(accounts, account);
	}
	if (account->row && accounts_hold_rows(accounts))
		rows_release(&accounts->engine->rows, account->row);
	account_enqueue(account, NULL);
	HASH_DEL(accounts->table, account);
	free(account);
}

int accounts_place(struct accounts *accounts, bool *changed)
{
	for (size_t i = 0; i < accounts->wiring->n_places; i++) {
		struct place *place = &accounts->wiring->places[i];

		if (place->word >= 0 || place->kind == LEDGER_WORD_FREE)
			continue;
		place->word = ledger_place(accounts->ledger, place->tag, place->kind);
		if (place->word < 0)
			return -ENOSPC;
		*changed = true;
		for (struct account *account = accounts->table; account; account = account->hh.next)
			memset(&account->marks[place->first_mark], 0,
			       place->n_marks * sizeof(*account->marks));
	}
	return 0;
}

bool accounts_release(struct accounts *accounts)
{
	/* The last retired slot fills the place of the last spent one. */
	for (int i = 0; i < RELEASES_PER_TURN && accounts->n_spent > 0; i++) {
		struct slot_ref *spent = &accounts->retired[--accounts->n_spent];

		ledger_release(accounts->ledger, spent->slot);
		*spent = accounts->retired[--accounts->n_retired];
	}
	return accounts->n_spent > 0;
}
