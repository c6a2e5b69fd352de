/*
 * An account ties a row of the ledger, called its slot here, to the row of the set that its counts
 * go to. Its marks are the sums that have reached the tallies, and are saved with them.
 *
 * A slot is released only after a tick, when the saved state no longer needs its sums. So a kill at
 * any instant neither loses a count nor repeats one.
 */
#pragma once

#include "engine/bpf/wiring.h"

struct account {
	/* As in the ledger. */
	uint64_t key;
	/* -1 until it has been claimed. */
	int slot;
	/* NULL if its counts go nowhere. Held, if the set has a row for each account. */
	struct row *row;
	/* The watch's, once a cgroup has appeared. */
	struct target *target;
	/* Of a task, as its row was last named. */
	char name[16];

	/* The list that it waits in, or NULL. */
	struct account **queue;
	struct account *prev, *next;
	UT_hash_handle hh;
	uint64_t marks[];
};

/* A slot may be given to another key at any time after its release. */
struct slot_ref {
	int slot;
	uint64_t key;
};

struct accounts {
	struct engine *engine;
	struct wiring *wiring;
	/* NULL until it has loaded. */
	struct ledger *ledger;
	struct account *table;

	/* The first n_spent have been through a save. */
	struct slot_ref *retired;
	size_t n_retired;
	size_t n_spent;
	size_t retired_capacity;
};

void accounts_clear(struct accounts *accounts);

static inline bool accounts_hold_rows(const struct accounts *accounts)
{
	enum by by = accounts->engine->config->by;

	return by == BY_CGROUP || by == BY_PROCESS || by == BY_THREAD;
}

/* NULL when out of memory. */
struct account *account_new(struct accounts *accounts, uint64_t key, int slot);
struct account *account_find(const struct accounts *accounts, uint64_t key);

/* Moves it to the end of a list, or with NULL out of any. */
void account_enqueue(struct account *account, struct account **queue);

/* Adds what is new in its slot to its row. Only a commit moves the marks. */
void account_collect(struct accounts *accounts, struct account *account, bool commit);

/* Collects its final counts, lets go of its row and frees it. */
void account_close(struct accounts *accounts, struct account *account);

/* The first account to hold a row past max-rows, which a reload may have lowered; or NULL. */
struct account *accounts_first_excess(const struct accounts *accounts);

/* Gives a word to each event that lacks one, and then sets *changed. -ENOSPC for want of planes. */
int accounts_place(struct accounts *accounts, bool *changed);

/* Keeps a dropped slot until the state has been saved without it. */
int accounts_retire(struct accounts *accounts, struct slot_ref slot);

/* Releases some of the spent slots, and returns whether there are more. */
bool accounts_release(struct accounts *accounts);

/* accounts_state.c */

void accounts_save(const struct accounts *accounts, struct buffer *out);

/* Without a ledger it reads past what was saved, and marks every total as lacking counts. */
int accounts_load(struct accounts *accounts, struct restore *restore);

/* Opens an account for each slot that was taken after the state had been saved. */
int accounts_recover(struct accounts *accounts);
