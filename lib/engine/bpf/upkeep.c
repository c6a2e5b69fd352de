/*
 * Whatever has changed, one function works out the next thing that the ledger lacks: the programs,
 * planes, fds, rows. So a start, a reload, a restart and a CPU's return all take the same path.
 */
#include <sys/param.h>

#include "base/clock.h"
#include "base/loop.h"
#include "engine/bpf/bpf_engine.h"

/* Unclaimed slots are looked at this often when ticks are further apart. */
#define TIMER_USEC USEC_PER_SEC

void upkeep_request(struct bpf_engine *bpf)
{
	if (!evtimer_pending(bpf->upkeep, NULL))
		loop_schedule(bpf->upkeep, 0);
}

static void stop_holding(struct bpf_engine *bpf)
{
	if (TAKE(bpf->holding, false))
		engine_release(bpf->engine);
}

/* Before the ledger has rows, this may destroy bpf. */
static void give_up(struct bpf_engine *bpf, const struct error *why)
{
	stop_holding(bpf);
	if (!bpf->accounts.ledger || bpf->accounts.ledger->n_blocks == 0) {
		engine_fall_back(bpf->engine, why->message);
		return;
	}
	bpf->trouble = *why;
	bpf->stalled = true;
}

static void give_up_on(struct bpf_engine *bpf, int r)
{
	struct error why;

	error_format(&why, "cannot set up the BPF maps: %s", strerror(-r));
	give_up(bpf, &why);
}

static int take_result(struct bpf_engine *bpf, struct chore *chore)
{
	struct poller *poller = bpf->engine->host->poller;
	struct ledger *ledger = bpf->accounts.ledger;

	if (chore->kind == CHORE_GROW)
		return growth_apply(chore->growth, ledger);
	if (chore->kind == CHORE_LOAD) {
		bpf->accounts.ledger = TAKE_PTR(chore->ledger);
		bpf->accounts.ledger->poller = poller;
	} else {
		poller_close_later(poller, ledger->fds[LINK_SWITCH]);
		ledger->fds[LINK_SWITCH] = TAKE_FD(chore->link_fd);
		ledger->control->newest_twin = chore->twin;
		bpf->must_reattach = false;
	}
	return 0;
}

static void on_chore(struct chore *chore, void *userdata)
{
	struct bpf_engine *bpf = userdata;
	int r = chore->result ?: take_result(bpf, chore);

	bpf->chore = NULL;
	if (r < 0 && chore->kind == CHORE_LOAD) {
		give_up(bpf, &chore->error);
	} else if (r < 0) {
		give_up_on(bpf, r);
	} else {
		bpf->engine->n_other_fds = ledger_n_fds(bpf->accounts.ledger);
		engine_fds_changed(bpf->engine);
		upkeep_request(bpf);
	}
}

/* The ledger at least doubles, so that there are few blocks to search. */
static size_t rows_to_add(const struct bpf_engine *bpf)
{
	size_t capacity = bpf->accounts.ledger->capacity;
	size_t wanted = bpf_counts_tasks(bpf) ? tasks_n_wanted(bpf) : cgroups_n_wanted(bpf);

	if (wanted <= capacity)
		return 0;
	if (bpf_counts_tasks(bpf))
		return MAX(MIN(2 * wanted, bpf->engine->config->max_rows) - capacity, capacity);
	return 2 * wanted - capacity;
}

/* Makes a chore if the ledger lacks rows or planes. */
static int plan_growth(struct bpf_engine *bpf)
{
	struct ledger *ledger = bpf->accounts.ledger;
	unsigned n_planes = ledger_planes_for(wiring_n_words(&bpf->engine->plan));
	size_t n_rows = rows_to_add(bpf);

	/* The words that reloads have freed may be too scattered to serve. */
	if (accounts_place(&bpf->accounts, &bpf->must_plug) < 0)
		n_planes = MAX(n_planes, ledger->n_planes + 1);
	else if (n_rows == 0)
		return 0;
	return chore_new_grow(ledger, n_rows, n_planes, &bpf->chore);
}

static void update_absence(struct bpf_engine *bpf, bool settled)
{
	const struct source *source = bpf->source;
	enum reason absence = source->error < 0 || bpf->stalled ? REASON_FAILED : REASON_OFFLINE;
	struct row *row;

	if (!settled)
		absence = REASON_PENDING;
	if (absence == bpf->absence || !accounts_hold_rows(&bpf->accounts))
		return;
	bpf->absence = absence;
	DL_FOREACH (bpf->engine->rows.list, row)
		row->absence = absence;
}

static int plug(struct bpf_engine *bpf)
{
	int r = bpf->must_plug ? wiring_plug(&bpf->wiring, bpf->accounts.ledger, bpf->source) : 0;

	if (r < 0)
		return r;
	bpf->must_plug = false;
	bpf->must_reattach |= r > 0;
	return 0;
}

static int plan_chore(struct bpf_engine *bpf)
{
	if (!bpf->accounts.ledger)
		return chore_new_load(bpf->mode, &bpf->chore);
	if (bpf->must_reattach)
		return chore_new_reattach(bpf->accounts.ledger, &bpf->chore);
	return plan_growth(bpf);
}

/* For when the next step needs a chore. One that is running asks for a step when it ends. */
static void request_chore(struct bpf_engine *bpf)
{
	if (!bpf->chore && !bpf->stalled)
		upkeep_request(bpf);
}

/* A full ledger is no failure, if it can grow. */
static int admit(struct bpf_engine *bpf)
{
	int r = bpf_counts_tasks(bpf) ? 0 : cgroups_admit(bpf);

	if (r > 0)
		upkeep_request(bpf);
	else if (r == -ENOSPC && rows_to_add(bpf) > 0)
		request_chore(bpf);
	else
		return r;
	return 0;
}

/* Does what can be done on the loop, which a chore for more rows does not hold up. */
static int maintain(struct bpf_engine *bpf)
{
	struct source *source = bpf->source;
	bool opening;
	int r;

	if (accounts_release(&bpf->accounts))
		upkeep_request(bpf);
	if (TAKE(source->waiting, false))
		source_reconcile(source);
	opening = source->attach || !bpf->engine->probed;
	r = plug(bpf);
	update_absence(bpf, !opening && !bpf->chore);
	if (bpf->must_reattach)
		request_chore(bpf);
	/* A row that can be seen is being counted. */
	if (r < 0 || (bpf->holding && (opening || bpf->must_reattach)))
		return r;
	r = admit(bpf);
	if (r < 0 || !bpf->holding || bpf->chore)
		return r;
	if (bpf_counts_tasks(bpf) || (bpf->cgroups.synced && !bpf->cgroups.unclaimed))
		stop_holding(bpf);
	return 0;
}

static void on_upkeep(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct bpf_engine *bpf = userdata;
	int r = 0;

	if (!bpf->chore && !bpf->stalled) {
		r = plan_chore(bpf);
		if (bpf->chore)
			chore_start(bpf->chore, bpf->engine->host->poller, on_chore, bpf);
	}
	if (bpf->accounts.ledger && bpf->accounts.ledger->n_blocks > 0)
		r = maintain(bpf) ?: r;
	if (r < 0)
		give_up_on(bpf, r);
	else if (!bpf->chore && !bpf->stalled)
		bpf->trouble.message[0] = '\0';
}

HOT void upkeep_ticked(struct bpf_engine *bpf)
{
	struct accounts *accounts = &bpf->accounts;

	if (!accounts->ledger)
		return;
	accounts->n_spent = accounts->n_retired;
	if (!bpf_counts_tasks(bpf))
		cgroups_sweep(bpf);
	if (bpf->source->error < 0)
		source_reconcile(bpf->source);
	if (TAKE(bpf->stalled, false) || accounts->n_spent > 0 || bpf->cgroups.omitted ||
	    rows_to_add(bpf) > 0)
		upkeep_request(bpf);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct bpf_engine *bpf = userdata;

	loop_schedule(bpf->timer, TIMER_USEC);
	if (bpf->accounts.ledger)
		cgroups_sweep(bpf);
}

int upkeep_init(struct bpf_engine *bpf)
{
	struct event_base *base = bpf->engine->host->poller->base;

	bpf->upkeep = evtimer_new(base, on_upkeep, bpf);
	if (!bpf->upkeep)
		return -ENOMEM;
	if (bpf->mode != LEDGER_CGROUPS || bpf->engine->config->interval_usec <= TIMER_USEC)
		return 0;
	bpf->timer = evtimer_new(base, on_timer, bpf);
	if (!bpf->timer)
		return -ENOMEM;
	loop_schedule(bpf->timer, TIMER_USEC);
	return 0;
}

void upkeep_clear(struct bpf_engine *bpf)
{
	chore_cancel(bpf->chore);
	loop_event_free(bpf->upkeep);
	loop_event_free(bpf->timer);
}
