/* An account for each process or thread that the kernel has given a slot, on its first run. */
#include <sys/param.h>

#include "base/clock.h"
#include "engine/bpf/bpf_engine.h"

/* Tasks come in bursts, faster than the ledger can grow. */
#define HEADROOM 8192

static const volatile struct ledger_header *header_of(const struct bpf_engine *bpf,
                                                      const struct account *account)
{
	return ledger_header(bpf->accounts.ledger, account->slot);
}

size_t tasks_n_wanted(const struct bpf_engine *bpf)
{
	const struct accounts *accounts = &bpf->accounts;
	size_t n_tasks = HASH_COUNT(accounts->table) + accounts->n_retired + bpf->engine->n_omitted;

	return MIN(n_tasks + HEADROOM, bpf->engine->config->max_rows);
}

static void update_name(struct bpf_engine *bpf, struct account *account)
{
	char name[sizeof(account->name) + 1] = "";

	memcpy(name, (const char *)header_of(bpf, account)->name, sizeof(account->name));
	if (account->row->name && strncmp(name, account->name, sizeof(account->name)) == 0)
		return;
	memcpy(account->name, name, sizeof(account->name));
	row_set_name(account->row, name);
}

/* Its id is the start time as /proc has it. */
static void find_row(struct bpf_engine *bpf, struct account *account)
{
	const volatile struct ledger_header *header = header_of(bpf, account);
	uint64_t id = header->start_nsec / (USEC_PER_SEC * NSEC_PER_USEC / sysconf(_SC_CLK_TCK));
	struct engine *engine = bpf->engine;
	char key[16];

	snprintf(key, sizeof(key), "%d", header->tid ?: header->pid);
	if (rows_hold(&engine->rows, key, id, engine->config->max_rows, &account->row) < 0) {
		engine->n_omitted++;
		return;
	}
	account->row->hidden = false;
	account->row->absence = bpf->absence;
}

static void open_accounts(struct bpf_engine *bpf)
{
	struct ledger *ledger = bpf->accounts.ledger;

	for (int slot = ledger_next(ledger, -1); slot >= 0; slot = ledger_next(ledger, slot)) {
		const volatile struct ledger_header *header = ledger_header(ledger, slot);

		if (header->state == LEDGER_ROW_LIVE &&
		    !account_find(&bpf->accounts, header->key) &&
		    !account_new(&bpf->accounts, header->key, slot))
			bpf->engine->n_omitted++;
	}
}

/* An id can be reused, which ends the old row, a moment before the old task's last switch. */
static bool has_ended(const struct bpf_engine *bpf, const struct account *account)
{
	const volatile struct ledger_header *header = header_of(bpf, account);

	return header->ended || header->state == LEDGER_ROW_DROPPED ||
	       (account->row && account->row->gone);
}

static void close_ended(struct bpf_engine *bpf)
{
	struct account *account, *next;

	HASH_ITER (hh, bpf->accounts.table, account, next) {
		if (!has_ended(bpf, account))
			continue;
		if (!account->row)
			find_row(bpf, account);
		if (account->row)
			update_name(bpf, account);
		account_close(&bpf->accounts, account);
	}
}

void tasks_start(struct bpf_engine *bpf)
{
	struct account *account = accounts_first_excess(&bpf->accounts);

	for (; account; account = account->hh.next)
		if (account->row)
			rows_release(&bpf->engine->rows, TAKE_PTR(account->row));
}

void tasks_collect(struct bpf_engine *bpf, bool commit)
{
	struct account *account;

	/* The dead go first, since a living task may have the id of one. */
	if (commit) {
		bpf->engine->n_omitted = ledger_take_omitted(bpf->accounts.ledger);
		open_accounts(bpf);
		close_ended(bpf);
	}
	for (account = bpf->accounts.table; account; account = account->hh.next) {
		if (commit && !account->row)
			find_row(bpf, account);
		if (account->row)
			update_name(bpf, account);
		account_collect(&bpf->accounts, account, commit);
	}
}
