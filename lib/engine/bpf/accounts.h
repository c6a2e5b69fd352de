/*
 * The daemon's list of the kernel's accounts, with the paths of cgroups.
 *
 * The ring says which accounts have been born or have ended, but the headers alone are enough to
 * build the list. So after a restart, or when the ring has overflowed, all headers are read, and
 * nothing is lost. An account is always listed after those that it refers to.
 */
#pragma once

#include "base/hash.h"
#include "engine/bpf/bpf_table.h"

struct account {
	uint64_t id;
	uint64_t key;
	/* Rises along the list, and stays the same across a restart. */
	uint64_t serial;
	enum account_kind kind;
	/* Its sums are final. */
	bool ended;
	/* The slot is freed when the last holder lets go. The list holds it until accounts_reap().
	 */
	unsigned holders;

	/* Held: a cgroup's parent, or the cgroup that any other account is in. May be NULL. */
	struct account *cgroup;
	/* Of a cgroup, in raw bytes. path is as in struct target, or NULL if it has none here. */
	char *name;
	char *path;
	/* It is below the mount, though its path may be too long to have. */
	bool visible;
	/* Of a cgroup: its accounts by CPU. */
	struct account *cpus, *next_cpu;
	/* Of a thread: the key of its process. */
	uint64_t process_key;
	/* The accounts' n_touches when its sums, name or location last may have changed. */
	uint64_t touched;

	struct account *prev_touched, *next_touched;
	/* A ring of a process's account and those of its threads, while they have not ended. */
	struct account *prev_of_process, *next_of_process;
	struct account *prev, *next;
	struct account *prev_ended, *next_ended;
	UT_hash_handle hh, key_hh;
};

/* Start from { 0 }. */
struct accounts {
	struct bpf_table *table;
	struct ring_buffer *ring;
	size_t n_records;
	bool must_read_all;
	bool has_put_off_ends;

	struct account *list;
	/* The same accounts, with the one that was touched last at the head. */
	struct account *by_touch;
	uint64_t n_touches;
	/* Those that have ended since the last accounts_reap(). */
	struct account *ended;
	/* Those that nobody holds, and whose slots are still to be freed. */
	struct account *unused;
	struct account *by_id;
	/* Cgroups and processes that have not ended. */
	struct account *by_key;
	size_t count[TABLE_COUNT];

	/* The id of the cgroup at the top of the mount, or 0. */
	uint64_t root_id;
	/* Rises whenever accounts_location() may give another answer for a touched account. */
	uint64_t n_moves;
};

int accounts_init(struct accounts *accounts, struct bpf_table *table);
void accounts_clear(struct accounts *accounts);

/* Takes in all that has happened. After a failure, the next call makes up for it. */
int accounts_update(struct accounts *accounts);

/* Lets go of the accounts in `ended`. */
void accounts_reap(struct accounts *accounts);

/* Frees some slots of unused accounts, and returns whether there are more. */
bool accounts_free_slots(struct accounts *accounts);

static inline struct account *account_hold(struct account *account)
{
	account->holders++;
	return account;
}

void account_release(struct accounts *accounts, struct account *account);

/* NULL if there is none. */
struct account *accounts_find(const struct accounts *accounts, uint64_t id);
struct account *accounts_find_cgroup(const struct accounts *accounts, uint64_t cgroup_id);

/* The present account of a thread's process; once that has ended, the one that it was made in. */
const struct account *accounts_process_of(const struct accounts *accounts,
                                          const struct account *thread);

/* The first account whose serial is above this one, or NULL. */
struct account *accounts_after(const struct accounts *accounts, uint64_t serial);

/* Says where the mount begins, and gives every cgroup its path. */
int accounts_set_root(struct accounts *accounts, uint64_t root_id);

static inline volatile struct account_header *accounts_header(const struct accounts *accounts,
                                                              const struct account *account)
{
	return bpf_table_header(accounts->table, ID_SLOT(account->id));
}

/*
 * The cgroup that a task is in now, or NULL. A task that is moved while it sleeps keeps its account
 * until it runs, so this need not be account->cgroup.
 */
const struct account *accounts_location(const struct accounts *accounts,
                                        const struct account *task);
