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
static inline uint64_t take_gain(const struct ledger *ledger, struct account *account,
                                 const struct place *place, unsigned which, bool commit)
{
	uint64_t *mark = &account->marks[place->first_mark + which];
	uint64_t gain = *ledger_sum(ledger, account->slot, place->word + which) - *mark;

	/* Sums wrap. On some kernels an event's times can also step back a little. */
	if (gain == 0 || gain > INT64_MAX)
		return 0;
	if (commit)
		*mark += gain;
	return gain;
}

static struct counts take_times(const struct ledger *ledger, struct account *account,
                                const struct place *place, bool commit)
{
	uint64_t running = take_gain(ledger, account, place, MARK_RUNNING, commit);
	uint64_t missed = take_gain(ledger, account, place, MARK_MISSED, commit);

	return (struct counts){ .enabled = running + missed, .running = running };
}

/* The tally that a count goes to. NULL if there is none, or if a 0 would not be a true one. */
static inline struct tally *tally_for(const struct ledger *ledger, const struct account *account,
                                      const struct place *place, size_t column, uint64_t count)
{
	uint32_t cpu = (uint32_t)account->key;
	bool served = place->plugged;

	if (account->key >= LEDGER_CPU_KEY(0) &&
	    ledger->control->options.mode == LEDGER_CGROUP_CPUS)
		served = cpu < ledger->n_cpus && ledger_is_plugged(ledger, place->word, (int)cpu);
	return account->row && (served || count > 0) ? &account->row->tallies[column] : NULL;
}

/* `wanted` is how long the account was on a CPU by the clock, if the set has one. */
static void collect_timed(const struct accounts *accounts, struct account *account, size_t column,
                          uint64_t wanted, bool commit)
{
	const struct ledger *ledger = accounts->ledger;
	const struct place *place = &accounts->wiring->places[column];
	const struct tally *machine = &accounts->wiring->machine->tallies[column];
	uint64_t *mark = &account->marks[place->first_mark + MARK_OWED], owed = *mark;
	struct counts span = take_times(ledger, account, place, commit);
	struct tally *tally;

	span.value = take_gain(ledger, account, place, MARK_VALUE, commit);
	if (!ledger->control->options.has_times) {
		span.enabled = machine->wanted;
		span.running = machine->measured;
	} else if (place->interrupted) {
		span.enabled = MAX(span.enabled, wanted);
	}
	tally = tally_for(ledger, account, place, column, span.value);
	if (tally)
		tally_add(tally, span, &owed);
	if (commit)
		*mark = owed;
}

HOT void account_collect(struct accounts *accounts, struct account *account, bool commit)
{
	const struct ledger *ledger = accounts->ledger;
	const struct place *places = accounts->wiring->places,
	                   *clock = wiring_clock(accounts->wiring);
	uint64_t wanted = 0;

	if (account->slot < 0)
		return;
	if (clock->word >= 0)
		wanted = take_times(ledger, account, clock, commit).enabled;
	for (const struct place *place = places; place < clock; place++) {
		struct tally *tally;
		uint64_t count;

		if (place->word < 0)
			continue;
		if (place->kind == LEDGER_WORD_TIMED) {
			collect_timed(accounts, account, place - places, wanted, commit);
			continue;
		}
		count = take_gain(ledger, account, place, MARK_VALUE, commit);
		tally = tally_for(ledger, account, place, place - places, count);
		if (tally)
			tally_add_exact(tally, count);
	}
}

int accounts_retire(struct accounts *accounts, struct slot_ref slot)
{
	int r = ARRAY_RESERVE(accounts->retired, accounts->retired_capacity,
	                      accounts->n_retired + 1);

	if (r == 0)
		accounts->retired[accounts->n_retired++] = slot;
	return r;
}

void account_close(struct accounts *accounts, struct account *account)
{
	if (account->slot >= 0) {
		if (ledger_header(accounts->ledger, account->slot)->state != LEDGER_ROW_DROPPED)
			ledger_drop(accounts->ledger, account->slot);
		account_collect(accounts, account, true);
		/* Out of memory, only the safety against a kill is lost. */
		if (accounts_retire(accounts, (struct slot_ref){ account->slot, account->key }) < 0)
			ledger_release(accounts->ledger, account->slot);
	}
	if (account->row && accounts_hold_rows(accounts))
		rows_release(&accounts->engine->rows, account->row);
	account_enqueue(account, NULL);
	HASH_DEL(accounts->table, account);
	free(account);
}

struct account *accounts_first_excess(const struct accounts *accounts)
{
	size_t room = accounts->engine->config->max_rows;

	if (!accounts_hold_rows(accounts))
		return NULL;
	for (struct account *account = accounts->table; account; account = account->hh.next)
		if (account->row && room-- == 0)
			return account;
	return NULL;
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
