#include "engine/bpf/accounts.h"

#include <bpf/libbpf.h>
#include <limits.h>

#include "base/array.h"
#include "engine/bpf/touched_slots.h"

/* Freeing a slot is a system call. So many take about a millisecond. */
#define FREES_PER_TURN 512

/* A full ring. Whatever comes after that many was written after the update began. */
#define RECORDS_PER_UPDATE (RING_BYTES / 16)

static struct account *find_any(const struct accounts *accounts, uint64_t id)
{
	struct account *account;

	HASH_FIND(hh, accounts->by_id, &id, sizeof(id), account);
	return account;
}

struct account *accounts_find(const struct accounts *accounts, uint64_t id)
{
	struct account *account = find_any(accounts, id);

	return account && account->holders > 0 ? account : NULL;
}

static struct account *find_by_key(const struct accounts *accounts, uint64_t key)
{
	struct account *account;

	HASH_FIND(key_hh, accounts->by_key, &key, sizeof(key), account);
	return account;
}

struct account *accounts_find_cgroup(const struct accounts *accounts, uint64_t cgroup_id)
{
	return find_by_key(accounts, cgroup_id);
}

const struct account *accounts_process_of(const struct accounts *accounts,
                                          const struct account *thread)
{
	return find_by_key(accounts, thread->process_key)
	               ?: accounts_find(accounts, accounts_header(accounts, thread)->parent);
}

HOT struct account *accounts_after(const struct accounts *accounts, uint64_t serial)
{
	struct account *account = accounts->list ? accounts->list->prev : NULL;

	if (!account || account->serial <= serial)
		return NULL;
	while (account != accounts->list && account->prev->serial > serial)
		account = account->prev;
	return account;
}

static HOT void touch(struct accounts *accounts, struct account *account)
{
	if (account->touched)
		DL_DELETE2(accounts->by_touch, account, prev_touched, next_touched);
	DL_PREPEND2(accounts->by_touch, account, prev_touched, next_touched);
	account->touched = ++accounts->n_touches;
}

static void note_all_moved(struct accounts *accounts)
{
	accounts->n_moves++;
	for (struct account *account = accounts->list; account; account = account->next)
		touch(accounts, account);
}

/* A thread's labels follow its process's name and cgroup. */
static void note_moved(struct accounts *accounts, struct account *account)
{
	struct account *first = account->kind == ACCOUNT_PROCESS ? account : NULL;

	accounts->n_moves++;
	touch(accounts, account);
	for (account = account->next_of_process; first && account != first;
	     account = account->next_of_process)
		touch(accounts, account);
}

static void join_process(struct account *account, struct account *process)
{
	account->prev_of_process = process;
	account->next_of_process = process->next_of_process;
	process->next_of_process = account->next_of_process->prev_of_process = account;
}

static void leave_process(struct account *account)
{
	account->prev_of_process->next_of_process = account->next_of_process;
	account->next_of_process->prev_of_process = account->prev_of_process;
	account->prev_of_process = account->next_of_process = account;
}

static HOT void touch_slot(void *userdata, uint64_t id)
{
	struct account *account = accounts_find(userdata, id);

	/* One that has yet to be listed is touched then. */
	if (account)
		touch(userdata, account);
}

static void unindex_key(struct accounts *accounts, struct account *account)
{
	if (account && find_by_key(accounts, account->key) == account)
		HASH_DELETE(key_hh, accounts->by_key, account);
}

static void account_free(struct account *account)
{
	if (!account)
		return;
	free(account->name);
	free(account->path);
	free(account);
}

DEFINE_AUTO(account, account_free)

void account_release(struct accounts *accounts, struct account *account)
{
	while (account && --account->holders == 0) {
		DL_DELETE(accounts->list, account);
		DL_DELETE2(accounts->by_touch, account, prev_touched, next_touched);
		DL_APPEND(accounts->unused, account);
		account = TAKE_PTR(account->cgroup);
	}
}

HOT void accounts_reap(struct accounts *accounts)
{
	while (accounts->ended) {
		struct account *account = accounts->ended;

		DL_DELETE2(accounts->ended, account, prev_ended, next_ended);
		account_release(accounts, account);
	}
}

bool accounts_free_slots(struct accounts *accounts)
{
	for (int i = 0; i < FREES_PER_TURN && accounts->unused && accounts->by_id; i++) {
		struct account *account = accounts->unused;

		DL_DELETE(accounts->unused, account);
		HASH_DEL(accounts->by_id, account);
		accounts->count[SLOT_TABLE(ID_SLOT(account->id))]--;
		bpf_table_free_slot(accounts->table, ID_SLOT(account->id));
		account_free(account);
	}
	return accounts->unused;
}

static int set_path(const struct accounts *accounts, struct account *account)
{
	const struct account *parent = account->cgroup;
	bool is_root = account->key == accounts->root_id;
	int r = 0;

	free(TAKE_PTR(account->path));
	account->visible = is_root || (parent && parent->visible);
	if (is_root || (account->visible && parent->key == accounts->root_id))
		r = asprintf(&account->path, "%s", is_root ? "." : account->name);
	else if (account->visible && parent->path &&
	         strlen(parent->path) + 1 + strlen(account->name) < PATH_MAX)
		r = asprintf(&account->path, "%s/%s", parent->path, account->name);
	if (r < 0)
		account->path = NULL;
	return r < 0 ? -ENOMEM : 0;
}

int accounts_set_root(struct accounts *accounts, uint64_t root_id)
{
	struct account *account;

	if (TAKE(accounts->root_id, root_id) == root_id)
		return 0;
	note_all_moved(accounts);
	DL_FOREACH (accounts->list, account) {
		if (account->kind == ACCOUNT_CGROUP && set_path(accounts, account) < 0) {
			accounts->root_id = 0;
			return -ENOMEM;
		}
	}
	return 0;
}

static int name_cgroup(const struct accounts *accounts, struct account *account)
{
	struct cgroup_name name;
	int r = bpf_table_read_name(accounts->table, ID_SLOT(account->id), &name);

	if (r < 0)
		return r;
	account->name = strdup(name.text);
	return account->name ? set_path(accounts, account) : -ENOMEM;
}

/* Its children will be judged by it, once the loss is mended and they have accounts. */
static bool must_wait_for_strays(const struct accounts *accounts, const struct account *account)
{
	return account->kind == ACCOUNT_PROCESS &&
	       accounts_header(accounts, account)->flags & ACCOUNT_HAS_STRAYS &&
	       bpf_table_has_losses(accounts->table, TABLE_TASKS);
}

static void end(struct accounts *accounts, struct account *account)
{
	if (must_wait_for_strays(accounts, account)) {
		accounts->has_put_off_ends = true;
		return;
	}
	if (TAKE(account->ended, true))
		return;
	unindex_key(accounts, account);
	leave_process(account);
	DL_APPEND2(accounts->ended, account, prev_ended, next_ended);
	/* The kernel cannot find a cgroup's accounts by CPU to end them. */
	while (account->cpus) {
		struct account *cpu = TAKE(account->cpus, account->cpus->next_cpu);

		bpf_command(accounts->table->fds[PROGRAM_EDIT], COMMAND_END, cpu->key, 0, NULL);
		end(accounts, cpu);
	}
}

static int index_account(struct accounts *accounts, struct account *account)
{
	HASH_ADD(hh, accounts->by_id, id, sizeof(account->id), account);
	if (!HASH_ADDED(account))
		return -ENOMEM;
	if (account->kind != ACCOUNT_CGROUP && account->kind != ACCOUNT_PROCESS)
		return 0;
	unindex_key(accounts, find_by_key(accounts, account->key));
	HASH_ADD(key_hh, accounts->by_key, key, sizeof(account->key), account);
	if (account->key_hh.tbl)
		return 0;
	HASH_DEL(accounts->by_id, account);
	return -ENOMEM;
}

/* `process` is the account that a thread's process has now, or that a process has had so far. */
static void list_account(struct accounts *accounts, struct account *account,
                         struct account *process)
{
	volatile struct account_header *header = accounts_header(accounts, account);
	struct bpf_control *control = accounts->table->control;
	struct account *cgroup = account->cgroup;

	/* A fork raced with its parent's rename, and nobody is left to say whose child this is. */
	if (!header->serial && account->kind == ACCOUNT_PROCESS && header->flags & ACCOUNT_FORKED &&
	    !accounts_find(accounts, header->parent))
		__atomic_add_fetch(&control->n_losses[TABLE_TASKS], 1, __ATOMIC_RELAXED);
	if (!header->serial)
		header->serial = ++control->last_serial;
	account->serial = header->serial;
	account->holders = 1;
	DL_APPEND(accounts->list, account);
	touch(accounts, account);
	account->prev_of_process = account->next_of_process = account;
	if (process)
		join_process(account, process);
	if (process && account->kind == ACCOUNT_PROCESS)
		note_moved(accounts, account);
	accounts->count[SLOT_TABLE(ID_SLOT(account->id))]++;
	if (cgroup)
		account_hold(cgroup);
	if (account->kind != ACCOUNT_CGROUP_CPU)
		return;
	if (cgroup && !cgroup->ended)
		account->next_cpu = TAKE(cgroup->cpus, account);
	else /* It was made while its cgroup was being removed. */
		bpf_command(accounts->table->fds[PROGRAM_EDIT], COMMAND_END, account->key, 0, NULL);
}

/*
 * Lists an account that has been published, unless it is listed or its slot has been freed. Another
 * CPU may have announced a child ahead of its parent, so what it refers to is listed first.
 */
static int take_in(struct accounts *accounts, uint64_t id)
{
	AUTO(account) account = NULL;
	struct account_header header;
	const struct account *parent;
	struct account *process;
	int r;

	if (id == 0 || find_any(accounts, id))
		return 0;
	r = bpf_table_map(accounts->table, ID_SLOT(id));
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	header = *bpf_table_header(accounts->table, ID_SLOT(id));
	/* The slot may have been taken again during the copy. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (header.id != id || bpf_table_header(accounts->table, ID_SLOT(id))->id != id ||
	    (!header.live && header.serial) || header.kind >= ACCOUNT_KINDS)
		return 0;
	r = take_in(accounts, header.parent)
	            ?: take_in(accounts, header.previous) ?: take_in(accounts, header.cgroup);
	if (r < 0)
		return r;

	account = calloc(1, sizeof(*account));
	if (!account)
		return -ENOMEM;
	parent = accounts_find(accounts, header.parent);
	account->id = id;
	account->key = header.key;
	account->kind = header.kind;
	account->cgroup = accounts_find(
	        accounts, SLOT_TABLE(ID_SLOT(id)) == TABLE_TASKS ? header.cgroup : header.parent);
	account->process_key = parent && header.kind == ACCOUNT_THREAD ? parent->key : 0;
	process = find_by_key(accounts,
	                      header.kind == ACCOUNT_PROCESS ? header.key : account->process_key);
	r = account->kind == ACCOUNT_CGROUP ? name_cgroup(accounts, account) : 0;
	r = r ?: index_account(accounts, account);
	if (r == 0)
		list_account(accounts, TAKE_PTR(account), process);
	return r;
}

static int on_record(void *userdata, void *data, UNUSED size_t size)
{
	struct accounts *accounts = userdata;
	uint64_t record = *(const uint64_t *)data;
	uint64_t id = record & ((UINT64_C(1) << RECORD_TYPE_SHIFT) - 1);
	struct account *account;

	/* Serials must be given in order, which only read_all() can do now. */
	if (!accounts->must_read_all && take_in(accounts, id) < 0)
		accounts->must_read_all = true;
	account = accounts->must_read_all ? NULL : accounts_find(accounts, id);
	if (account && record >> RECORD_TYPE_SHIFT == RECORD_ENDED)
		end(accounts, account);
	if (account && record >> RECORD_TYPE_SHIFT == RECORD_MOVED)
		note_moved(accounts, account);
	return ++accounts->n_records < RECORDS_PER_UPDATE ? 0 : -EAGAIN;
}

struct entry {
	uint64_t id;
	uint64_t serial;
	uint64_t nsec;
};

struct entries {
	struct entry *list;
	size_t count, capacity;
};

static void entries_clear(struct entries *entries)
{
	free(entries->list);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->serial != b->serial)
		return a->serial > b->serial ? 1 : -1;
	return (a->nsec > b->nsec) - (a->nsec < b->nsec);
}

/* The accounts that are not listed yet or, with `ended`, those that have ended; in order. */
static int gather(struct accounts *accounts, bool ended, struct entries *entries)
{
	for (unsigned block = 0; block < BLOCK_LIMIT; block++) {
		size_t n_unused = 0;

		for (unsigned offset = 0; offset < accounts->table->blocks[block].size; offset++) {
			const volatile struct account_header *header;
			struct entry entry;

			if (bpf_table_map(accounts->table, (int)SLOT(block, offset)) < 0)
				return -ENOMEM;
			header = bpf_table_header(accounts->table, (int)SLOT(block, offset));
			entry = (struct entry){ __atomic_load_n(&header->id, __ATOMIC_ACQUIRE) };
			/* Each CPU may have taken a slot that it has not yet written to. */
			n_unused = entry.id ? 0 : n_unused + 1;
			if (n_unused > 2 * accounts->table->n_cpus)
				break;
			if (!__atomic_load_n(&header->live, __ATOMIC_ACQUIRE))
				continue;
			entry.serial = ended ? 0 : header->serial - 1;
			entry.nsec = ended ? header->ended_nsec : header->created_nsec;
			/* The slot may have been taken again meanwhile. */
			__atomic_thread_fence(__ATOMIC_ACQUIRE);
			if (header->id != entry.id)
				continue;
			if (ended ? entry.nsec == 0 : find_any(accounts, entry.id) != NULL)
				continue;
			if (ARRAY_RESERVE(entries->list, entries->capacity, entries->count + 1) < 0)
				return -ENOMEM;
			entries->list[entries->count++] = entry;
		}
	}
	if (entries->count > 0)
		qsort(entries->list, entries->count, sizeof(*entries->list), compare_entries);
	return 0;
}

/* The ends are gathered first, so that whatever was born before one of them is found too. */
static int read_all(struct accounts *accounts)
{
	AUTO_CLEAR(entries) ends = { 0 }, births = { 0 };
	int r = gather(accounts, true, &ends) ?: gather(accounts, false, &births);

	for (size_t i = 0; r == 0 && i < births.count; i++)
		r = take_in(accounts, births.list[i].id);
	for (size_t i = 0; r == 0 && i < ends.count; i++) {
		struct account *account = accounts_find(accounts, ends.list[i].id);

		if (account)
			end(accounts, account);
	}
	note_all_moved(accounts);
	return r;
}

HOT int accounts_update(struct accounts *accounts)
{
	struct bpf_control *control = accounts->table->control;
	int r = 0;

	accounts->n_records = 0;
	accounts->must_read_all |= control->ring_overflowed;
	if (!bpf_table_has_losses(accounts->table, TABLE_TASKS))
		accounts->must_read_all |= TAKE(accounts->has_put_off_ends, false);
	ring_buffer__consume(accounts->ring);
	if (__atomic_exchange_n(&control->ring_overflowed, 0, __ATOMIC_ACQ_REL) ||
	    accounts->must_read_all) {
		r = read_all(accounts);
		accounts->must_read_all = r < 0;
	}
	if (accounts->ended)
		bpf_table_flush_ended(accounts->table);
	touched_slots_take(accounts->table, touch_slot, accounts);
	return r;
}

const struct account *accounts_location(const struct accounts *accounts, const struct account *task)
{
	const volatile struct account_header *own = accounts_header(accounts, task), *header = own;
	const struct account *process = find_by_key(accounts, task->process_key);

	if (process && (process->id != own->parent ||
	                accounts_header(accounts, process)->n_moves != own->n_moves))
		header = accounts_header(accounts, process);
	return accounts_find(accounts, header->moved_to)
	               ?: accounts_find(accounts, header->cgroup) ?: task->cgroup;
}

int accounts_init(struct accounts *accounts, struct bpf_table *table)
{
	accounts->table = table;
	accounts->must_read_all = true;
	accounts->ring = ring_buffer__new(table->fds[MAP_RING], on_record, accounts, NULL);
	return accounts->ring ? 0 : -errno;
}

void accounts_clear(struct accounts *accounts)
{
	struct account *account = accounts->by_id;

	HASH_CLEAR(key_hh, accounts->by_key);
	HASH_CLEAR(hh, accounts->by_id);
	while (account)
		account_free(TAKE(account, account->hh.next));
	ring_buffer__free(accounts->ring);
	*accounts = (struct accounts){ 0 };
}
