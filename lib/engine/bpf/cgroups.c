/* An account for each cgroup that the set's watch reports. */
#include "base/clock.h"
#include "engine/bpf/bpf_engine.h"

/* A claim is a system call. So many take about a millisecond. */
#define CLAIMS_PER_TURN 512

/* The watch has this long, at least, to notice a new cgroup that the kernel is counting already. */
#define SWEEP_USEC USEC_PER_SEC

static bool is_cpu_key(uint64_t key)
{
	return key >= LEDGER_CPU_KEY(0);
}

/* The row of an account that does not hold one of its own. */
static struct row *shared_row(const struct bpf_engine *bpf, uint64_t key)
{
	if (bpf->mode == LEDGER_CGROUP_CPUS)
		return is_cpu_key(key) ? engine_cpu_row(bpf->engine, (int)(uint32_t)key) : NULL;
	return rows_find(&bpf->engine->rows, "all");
}

static int find_row(struct bpf_engine *bpf, struct account *account)
{
	struct engine *engine = bpf->engine;

	if (!accounts_hold_rows(&bpf->accounts))
		account->row = shared_row(bpf, account->key);
	else if (!account->row)
		return rows_hold(&engine->rows, account->target->path, account->key,
		                 engine->config->max_rows, &account->row);
	return 0;
}

static void enqueue(struct bpf_engine *bpf, struct account *account, struct account **queue)
{
	struct cgroups *cgroups = &bpf->cgroups;
	size_t change =
	        (size_t)(queue == &cgroups->omitted) - (account->queue == &cgroups->omitted);

	cgroups->n_omitted += change;
	bpf->engine->n_omitted += change;
	account_enqueue(account, queue);
}

static int claim(struct bpf_engine *bpf, struct account *account)
{
	int slot = account->slot >= 0 ? account->slot
	                              : ledger_claim(bpf->accounts.ledger, account->key);

	if (slot < 0)
		return slot;
	bpf->cgroups.must_sync |=
	        account->slot < 0 && !ledger_header(bpf->accounts.ledger, slot)->from_birth;
	account->slot = slot;
	enqueue(bpf, account, NULL);
	if (accounts_hold_rows(&bpf->accounts)) {
		account->row->hidden &= account->row->gone;
		account->row->absence = bpf->absence;
	}
	return 0;
}

static void close_account(struct bpf_engine *bpf, struct account *account)
{
	enqueue(bpf, account, NULL);
	if (account->slot >= 0)
		wiring_check(&bpf->wiring, bpf->accounts.ledger, bpf->source, false);
	account_close(&bpf->accounts, account);
}

static void on_appeared(void *userdata, struct target *target)
{
	struct bpf_engine *bpf = userdata;
	struct account *account = account_find(&bpf->accounts, target->id.number);

	account = account ?: account_new(&bpf->accounts, target->id.number, -1);
	target->userdata = account;
	if (!account) {
		bpf->engine->n_omitted++;
		return;
	}
	account->target = target;
	enqueue(bpf, account,
	        find_row(bpf, account) < 0 ? &bpf->cgroups.omitted : &bpf->cgroups.unclaimed);
	upkeep_request(bpf);
}

static void on_ended(void *userdata, struct target *target)
{
	struct bpf_engine *bpf = userdata;
	struct account *account = target->userdata;

	if (!account) {
		bpf->engine->n_omitted--;
		return;
	}
	/* It went before its turn came, and may have been counted since it was made. */
	if (account->queue == &bpf->cgroups.unclaimed && bpf->accounts.ledger && !bpf->holding)
		claim(bpf, account);
	close_account(bpf, account);
}

/* Each is taken for a new cgroup, which finds no room. */
static void omit_excess(struct bpf_engine *bpf)
{
	struct account *next = accounts_first_excess(&bpf->accounts);

	while (next) {
		struct account *account = TAKE(next, next->hh.next);
		struct target *target = account->target;

		if (!account->row)
			continue;
		close_account(bpf, account);
		on_appeared(bpf, target);
	}
}

static void on_synced(void *userdata)
{
	struct bpf_engine *bpf = userdata;

	/* These ended while nobody was watching. Their slots still hold the last counts. */
	while (bpf->cgroups.unseen)
		close_account(bpf, bpf->cgroups.unseen);
	omit_excess(bpf);
	bpf->cgroups.synced = true;
	upkeep_request(bpf);
}

int cgroups_init(struct bpf_engine *bpf, struct error *error)
{
	static const struct watch_ops ops = {
		.appeared = on_appeared,
		.ended = on_ended,
		.synced = on_synced,
	};
	const struct set_config *config = bpf->engine->config;

	return watch_new(bpf->engine->host->hub, config,
	                 config->by == BY_CGROUP ? WATCH_EACH : WATCH_OUTERMOST, &ops, bpf, NULL,
	                 &bpf->cgroups.watch, error);
}

void cgroups_start(struct bpf_engine *bpf)
{
	struct account *account, *next;

	HASH_ITER (hh, bpf->accounts.table, account, next) {
		if (!accounts_hold_rows(&bpf->accounts))
			account->row = shared_row(bpf, account->key);
		if (!is_cpu_key(account->key))
			enqueue(bpf, account, &bpf->cgroups.unseen);
	}
}

size_t cgroups_n_wanted(const struct bpf_engine *bpf)
{
	const struct accounts *accounts = &bpf->accounts;

	return HASH_COUNT(accounts->table) - bpf->cgroups.n_omitted + accounts->n_retired +
	       LEDGER_UNCLAIMED;
}

static int add_cpu_accounts(struct bpf_engine *bpf)
{
	for (size_t cpu = 0; cpu < bpf->engine->n_cpu_rows; cpu++) {
		struct row *row = bpf->engine->cpu_rows[cpu];
		struct account *account = account_find(&bpf->accounts, LEDGER_CPU_KEY(cpu));

		if (row && !account) {
			account = account_new(&bpf->accounts, LEDGER_CPU_KEY(cpu), -1);
			if (!account)
				return -ENOMEM;
			enqueue(bpf, account, &bpf->cgroups.unclaimed);
		}
		if (account)
			account->row = row;
	}
	return 0;
}

int cgroups_admit(struct bpf_engine *bpf)
{
	struct cgroups *cgroups = &bpf->cgroups;
	int r = bpf->mode == LEDGER_CGROUP_CPUS ? add_cpu_accounts(bpf) : 0;

	while (cgroups->omitted && find_row(bpf, cgroups->omitted) == 0)
		enqueue(bpf, cgroups->omitted, &cgroups->unclaimed);
	if (r < 0 || !cgroups->unclaimed)
		return r;
	for (int i = 0; r == 0 && i < CLAIMS_PER_TURN && cgroups->unclaimed; i++)
		r = claim(bpf, cgroups->unclaimed);
	if (TAKE(cgroups->must_sync, false))
		ledger_sync(bpf->accounts.ledger);
	/* A slot outlives a kill, but only the saved state has the path of a removed cgroup. */
	if (accounts_hold_rows(&bpf->accounts))
		engine_state_changed(bpf->engine);
	return r < 0 ? r : cgroups->unclaimed != NULL;
}

static bool is_stray(struct ledger *ledger, int slot)
{
	return ledger_header(ledger, slot)->state == LEDGER_ROW_UNCLAIMED;
}

void cgroups_sweep(struct bpf_engine *bpf)
{
	struct cgroups *cgroups = &bpf->cgroups;
	struct ledger *ledger = bpf->accounts.ledger;
	uint64_t now;

	if (ledger->control->n_unclaimed == 0 || !cgroups->synced || cgroups->unclaimed)
		return;
	now = clock_usec(CLOCK_MONOTONIC);
	if (now - cgroups->sweep_usec < SWEEP_USEC)
		return;
	cgroups->sweep_usec = now;

	while (cgroups->n_strays > 0) {
		struct slot_ref stray = cgroups->strays[--cgroups->n_strays];

		if (is_stray(ledger, stray.slot) &&
		    ledger_header(ledger, stray.slot)->key == stray.key) {
			ledger_drop(ledger, stray.slot);
			ledger_release(ledger, stray.slot);
		}
	}
	for (int slot = ledger_next(ledger, -1); slot >= 0; slot = ledger_next(ledger, slot))
		if (is_stray(ledger, slot) && cgroups->n_strays < LEDGER_UNCLAIMED)
			cgroups->strays[cgroups->n_strays++] =
			        (struct slot_ref){ .slot = slot,
				                   .key = ledger_header(ledger, slot)->key };
}

HOT void cgroups_collect(struct bpf_engine *bpf, bool commit)
{
	for (struct account *account = bpf->accounts.table; account; account = account->hh.next)
		if (account->row)
			account_collect(&bpf->accounts, account, commit);
}
