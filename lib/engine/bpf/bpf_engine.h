/*
 * The BPF back end, as its own files see it.
 *
 * One source counts the whole machine, and the wiring plugs its fds into a ledger. The kernel
 * shares the counts out among the ledger's rows, and accounts carry them from there to the set's
 * rows. Which accounts there are is up to cgroups.c or tasks.c.
 */
#pragma once

#include "engine/bpf/accounts.h"
#include "engine/bpf/chore.h"

struct cgroups {
	struct watch *watch;
	bool synced;
	/* Accounts that were restored and whose cgroups have not appeared again. */
	struct account *unseen;
	/* Accounts that wait for a row of the set, and for a slot. */
	struct account *omitted;
	struct account *unclaimed;
	size_t n_omitted;
	/* A slot has been claimed for a cgroup whose tasks may be running already. */
	bool must_sync;

	/* The slots of new cgroups that nobody had claimed at the last sweep. */
	struct slot_ref strays[LEDGER_UNCLAIMED];
	size_t n_strays;
	uint64_t sweep_usec;
};

struct bpf_engine {
	struct engine *engine;
	enum ledger_mode mode;
	struct source *source;
	struct wiring wiring;
	/* They own the ledger. */
	struct accounts accounts;
	struct cgroups cgroups;

	struct event *upkeep;
	struct event *timer;
	struct chore *chore;
	/* The engine is not ready yet, on this back end's account. */
	bool holding;
	/* The source or the places have changed since the fds were plugged in. */
	bool must_plug;
	bool must_reattach;
	/* What a row says of an event that no CPU counts. */
	enum reason absence;

	/* What could not be done. It is tried again after the next tick. */
	struct error trouble;
	bool stalled;
	/* Why the source's last attempt to open counters failed, if it did. */
	struct error unopened;
	struct error shortage;
};

static inline bool bpf_counts_tasks(const struct bpf_engine *bpf)
{
	return bpf->mode == LEDGER_PROCESSES || bpf->mode == LEDGER_THREADS;
}

/* upkeep.c: brings the ledger in line with the source and the accounts, a step at a time. */

int upkeep_init(struct bpf_engine *bpf);
void upkeep_clear(struct bpf_engine *bpf);

/* It runs on the next turn of the loop. */
void upkeep_request(struct bpf_engine *bpf);

/* The state is about to be saved, or just has been. */
void upkeep_ticked(struct bpf_engine *bpf);

/* cgroups.c */

int cgroups_init(struct bpf_engine *bpf, struct error *error);

/* Takes charge of the restored accounts. */
void cgroups_start(struct bpf_engine *bpf);

/* How many slots the ledger should have now. */
size_t cgroups_n_wanted(const struct bpf_engine *bpf);

/* Finds rows and slots for some of those that wait. Returns 1 if it should be called again. */
int cgroups_admit(struct bpf_engine *bpf);

/* Frees the slots that were taken for new cgroups which turned out not to match. */
void cgroups_sweep(struct bpf_engine *bpf);

void cgroups_collect(struct bpf_engine *bpf, bool commit);

/* tasks.c */

size_t tasks_n_wanted(const struct bpf_engine *bpf);

/* Ends the restored rows that are past max-rows. Collect first. */
void tasks_start(struct bpf_engine *bpf);

/* A commit also adds the rows of new tasks, and ends those of the dead. */
void tasks_collect(struct bpf_engine *bpf, bool commit);
