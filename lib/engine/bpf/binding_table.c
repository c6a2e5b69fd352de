#include "engine/bpf/binding_table.h"

#include "engine/bpf/name_prefixes.h"

/* Each takes a slot in the kernel's table. */
#define ENDED_WAITING_LIMIT 4096

struct row_binding *binding_table_find(const struct binding_table *table, uint64_t id)
{
	struct row_binding *binding = NULL;

	if (id)
		HASH_FIND(hh, table->by_id, &id, sizeof(id), binding);
	return binding;
}

static struct verdict verdict_on(const struct binding_table *table, uint64_t id)
{
	const struct row_binding *binding = binding_table_find(table, id);

	return binding ? binding->verdict : (struct verdict){ 0 };
}

bool binding_table_is_outermost(const struct binding_table *table, const struct account *account)
{
	return !account->cgroup || !(verdict_on(table, account->cgroup->id).role & ROLE_MEMBER);
}

static int bind_account(struct binding_table *table, struct account *account,
                        struct verdict verdict, uint64_t process_start_nsec,
                        struct row_binding **ret)
{
	uint64_t parent = accounts_header(table->context.accounts, account)->parent;
	struct row_binding *binding;
	int r = row_binding_new(&table->context, account, verdict,
	                        binding_table_find(table, parent), process_start_nsec, &binding);

	if (r < 0)
		return r;
	HASH_ADD(hh, table->by_id, id, sizeof(binding->id), binding);
	if (!HASH_ADDED(binding)) {
		while (binding->n_rows > 0)
			rows_release(table->context.set->rows, binding->rows[--binding->n_rows]);
		row_binding_free(&table->context, binding);
		return -ENOMEM;
	}
	journal_changes_note(&table->unsaved, &binding->unsaved);
	table->has_waiting |= verdict.role & ROLE_WAITING;
	table->n_targets += !!(verdict.role & ROLE_TARGET);
	table->has_matched |= verdict.role & (ROLE_TARGET | ROLE_AWAITS_EXEC);
	*ret = binding;
	return 0;
}

/* An orphan stays in the cgroup of the process that made it, unless it is moved. */
static bool shares_cgroup_with_member(const struct binding_table *table,
                                      const struct account *orphan)
{
	BINDING_TABLE_FOR_EACH (table, binding)
		if (binding->verdict.role & ROLE_MEMBER &&
		    binding->account->cgroup == orphan->cgroup)
			return true;
	return false;
}

static bool may_have_matched(const struct binding_table *table, const struct account *account)
{
	const struct accounts *accounts = table->context.accounts;
	const volatile struct account_header *header = accounts_header(accounts, account);
	const struct set_config *config = table->membership.config;

	if (account->kind != ACCOUNT_PROCESS)
		return false;
	/* One that had an account before has only lost names, which are nothing to a pid. */
	if (header->flags & ACCOUNT_UNTRACED)
		return !header->previous || config->scope == SCOPE_PROCESS;
	return header->flags & (ACCOUNT_MANY_NAMES | ACCOUNT_LOST_NAMES) &&
	       header->prefixes & name_prefixes_find(accounts->table->control, config);
}

/* What the set's own verdict comes to for one that a client has opened. */
static struct verdict confine(const struct binding_table *table, const struct candidate *candidate,
                              struct verdict own)
{
	const struct set_config *config = table->membership.config;
	bool is_task = candidate->account->kind == ACCOUNT_PROCESS ||
	               candidate->account->kind == ACCOUNT_THREAD;
	struct verdict base = { 0 };

	if (config->only_pid && candidate->header->pid != config->only_pid)
		return base;
	if (!config->confinement)
		return own;
	if (table->base)
		base = verdict_on(table->base,
		                  is_task && scope_is_cgroups(table->base->membership.config->scope)
		                          ? candidate->header->cgroup
		                          : candidate->account->id);
	/* These tell how far the base has read the account. */
	base.role &= ~(ROLE_OVERDUE | ROLE_LACKING | ROLE_PASSED_OVER);
	if (config->confinement == CONFINE_SAME)
		return base;
	/* The base may take it in later. */
	if (own.role && base.role & ROLE_IN_CONTAINER && !(base.role & ROLE_MEMBER))
		return (struct verdict){ base.role & (ROLE_IN_CONTAINER | ROLE_WAITING) };
	/* An account by CPU goes with its cgroup, which has been through this. */
	return base.role & ROLE_MEMBER || candidate->account->kind == ACCOUNT_CGROUP_CPU
	               ? own
	               : (struct verdict){ 0 };
}

static unsigned with_remainder(const struct binding_table *table, const struct account *account,
                               unsigned role)
{
	role &= ~ROLE_REMAINDER;
	return role & ROLE_MEMBER ? role
	                          : role | row_binding_outside_role(&table->context, account);
}

static int describe(struct binding_table *table, const struct account *account,
                    bool was_there_first, struct candidate *ret)
{
	const volatile struct account_header *header =
	        accounts_header(table->context.accounts, account);

	*ret = (struct candidate){
		.account = account,
		.header = header,
		.was_there_first = was_there_first,
		.may_have_matched = !was_there_first && may_have_matched(table, account),
		.parent = verdict_on(table, header->parent),
		.previous = verdict_on(table, header->previous),
		.cgroup = verdict_on(table, header->cgroup),
	};
	return container_choices_match(table->containers, account, &ret->container);
}

static int judge(struct binding_table *table, struct account *account, bool was_there_first)
{
	const struct accounts *accounts = table->context.accounts;
	const struct account *parent;
	struct row_binding *binding;
	struct candidate candidate;
	struct verdict verdict;
	int r = describe(table, account, was_there_first, &candidate);

	if (r < 0)
		return r;
	verdict = confine(table, &candidate, membership_judge(&table->membership, &candidate));
	verdict.role = with_remainder(table, account, verdict.role);
	if (verdict.role == 0 ||
	    (verdict.role == ROLE_SUSPECT && !candidate.parent.role && !candidate.previous.role &&
	     !candidate.may_have_matched && !shares_cgroup_with_member(table, account)))
		return 0;
	parent = accounts_find(accounts, candidate.header->parent);
	return bind_account(table, account, verdict,
	                    parent ? accounts_header(accounts, parent)->start_nsec : 0, &binding);
}

static void retire(struct binding_table *table, struct row_binding *binding)
{
	binding->finished = true;
	journal_changes_remove(&table->unsaved, &binding->unsaved, binding->id);
	binding->next_finished = TAKE(table->finished, binding);
	table->n_finished++;
}

HOT int binding_table_judge_new(struct binding_table *table)
{
	struct accounts *accounts = table->context.accounts;

	for (struct account *account = accounts_after(accounts, table->seen_serial); account;
	     account = account->next) {
		/* The base can only be behind for want of memory. */
		int r = table->base && table->base->seen_serial < account->serial
		                ? -ENOMEM
		                : judge(table, account, false);

		if (r < 0)
			return r;
		table->seen_serial = account->serial;
	}
	return 0;
}

/*
 * An account can join the set but never leave it. Nor can it begin to wait again, since its counts
 * have been read and dropped meanwhile.
 */
static int judge_again(struct binding_table *table, struct row_binding *binding)
{
	unsigned old = binding->verdict.role, role, gained;
	struct candidate candidate;
	int r = describe(table, binding->account, true, &candidate);

	if (r < 0)
		return r;
	role = confine(table, &candidate, membership_judge(&table->membership, &candidate)).role;
	gained = role & ~old & (ROLE_MEMBER | ROLE_TARGET);
	binding->verdict.role =
	        with_remainder(table, binding->account,
	                       (old & ~ROLE_WAITING) | (old & role & ROLE_WAITING) | gained);
	if (!gained && !(old & ROLE_MEMBER && table->membership.config->by == BY_CGROUP))
		return 0;
	r = row_binding_extend(&table->context, binding,
	                       binding_table_find(table, candidate.header->parent));
	if (r < 0) {
		binding->verdict.role = old;
		return r;
	}
	/* The rows of CPUs are held by no binding. */
	if (gained & ROLE_MEMBER && old & ROLE_LACKING && table->membership.config->by == BY_CPU)
		rows_mark(table->context.set->rows, NULL, ALL_COLUMNS);
	table->n_targets += !!(gained & ROLE_TARGET);
	table->has_matched |= gained & ROLE_TARGET;
	return 0;
}

HOT bool binding_table_is_stale(struct binding_table *table)
{
	unsigned n_base = table->base ? table->base->n_judgements : 0;

	table->is_stale |= TAKE(table->seen_base_judgements, n_base) != n_base;
	return table->is_stale;
}

int binding_table_judge_again(struct binding_table *table)
{
	table->n_ended_waiting = 0;
	binding_table_touch_all(table);
	BINDING_TABLE_FOR_EACH (table, binding) {
		int r = !binding->finished && binding->verdict.role & ROLE_IN_CONTAINER
		                ? judge_again(table, binding)
		                : 0;

		if (r < 0)
			return r;
		table->n_ended_waiting +=
		        binding->verdict.role & ROLE_WAITING && binding->account->ended;
	}
	table->is_stale = false;
	table->n_judgements++;
	return 0;
}

static void finish(struct binding_table *table, struct row_binding *binding)
{
	table->n_targets -= !!(binding->verdict.role & ROLE_TARGET);
	if (binding->verdict.role & ROLE_TARGET &&
	    binding_table_is_outermost(table, binding->account))
		backend_cgroup_ended(table->context.set);
	row_binding_finish(&table->context, binding);
	container_choices_forget(table->containers, binding->account);
	retire(table, binding);
}

void binding_table_settle(struct binding_table *table, struct row_binding *binding)
{
	struct rows *rows = table->context.set->rows;
	unsigned *role = &binding->verdict.role;

	if (*role & ROLE_OVERDUE) {
		/* What it counted in this interval cannot be told from the rest. */
		rows->incomplete |= *role & (ROLE_MEMBER | ROLE_REMAINDER);
		/* Nor what it counted before there was a remainder. */
		if (*role & ROLE_REMAINDER && *role & ROLE_BEFORE_REMAINDER)
			rows_mark(rows, rows->remainder, ALL_COLUMNS);
		row_binding_collect(&table->context, binding, true);
		*role &= ~ROLE_OVERDUE;
	}
	if (binding->account->ended)
		finish(table, binding);
}

void binding_table_touch_all(struct binding_table *table)
{
	table->idle_until = table->ticked_until = table->collected_until = 0;
	journal_changes_note_all(&table->unsaved);
}

typedef void (*binding_fn)(const struct binding_context *context, struct row_binding *binding,
                           bool argument);

/* Other sets may keep far more accounts busy than this one has. */
static HOT bool has_fewer_bindings_than_touched(const struct binding_table *table)
{
	const struct account *account = table->context.accounts->by_touch;

	for (size_t i = HASH_COUNT(table->by_id); i > 0 && table->idle_until > 0; i--) {
		if (!account || account->touched <= table->idle_until)
			return false;
		account = account->next_touched;
	}
	return true;
}

static HOT void for_each_touched(struct binding_table *table, binding_fn visit, bool argument)
{
	if (has_fewer_bindings_than_touched(table)) {
		BINDING_TABLE_FOR_EACH (table, binding)
			if (!binding->finished && binding->account->touched > table->idle_until)
				visit(&table->context, binding, argument);
		return;
	}
	for (const struct account *account = table->context.accounts->by_touch;
	     account && account->touched > table->idle_until; account = account->next_touched) {
		struct row_binding *binding = binding_table_find(table, account->id);

		if (binding && !binding->finished)
			visit(&table->context, binding, argument);
	}
}

HOT void binding_table_refresh(struct binding_table *table, bool may_have_moved)
{
	for_each_touched(table, row_binding_refresh, may_have_moved);
}

HOT void binding_table_collect(struct binding_table *table, bool commit)
{
	for_each_touched(table, row_binding_collect, commit);
	if (commit)
		table->collected_until = table->context.accounts->n_touches;
}

HOT void binding_table_ticked(struct binding_table *table)
{
	unsigned n_marks = table->context.set->rows->n_marks_on_all;
	bool marked = TAKE(table->seen_marks_on_all, n_marks) != n_marks;

	table->idle_until = TAKE(table->ticked_until, table->collected_until);
	if (!TAKE(table->has_waiting, false))
		return;
	/* What they keep back makes each sample incomplete, whether or not they run again. */
	binding_table_touch_all(table);
	BINDING_TABLE_FOR_EACH (table, binding) {
		unsigned *role = &binding->verdict.role;

		if (!(*role & ROLE_WAITING))
			continue;
		table->has_waiting = true;
		*role |= marked ? ROLE_LACKING : 0;
		if (*role & ROLE_OVERDUE || binding->account->ended)
			container_choices_hurry(table->containers, binding->account);
	}
}

HOT bool binding_table_has_ended(const struct binding_table *table)
{
	for (const struct account *account = table->context.accounts->ended; account;
	     account = account->next_ended) {
		const struct row_binding *binding = binding_table_find(table, account->id);

		if (binding && !binding->finished)
			return true;
	}
	return false;
}

void binding_table_finish_ended(struct binding_table *table)
{
	column_map_check(table->context.columns, false);
	for (const struct account *account = table->context.accounts->ended; account;
	     account = account->next_ended) {
		struct row_binding *binding = binding_table_find(table, account->id);

		if (!binding || binding->finished)
			continue;
		if (!(binding->verdict.role & ROLE_WAITING)) {
			finish(table, binding);
			continue;
		}
		container_choices_hurry(table->containers, account);
		if (++table->n_ended_waiting >= ENDED_WAITING_LIMIT) {
			container_choices_give_up(table->containers);
			table->is_stale = true;
			table->n_ended_waiting = 0;
		}
	}
}

void binding_table_free_finished(struct binding_table *table)
{
	while (table->finished && table->by_id) {
		struct row_binding *binding = TAKE(table->finished, table->finished->next_finished);

		HASH_DEL(table->by_id, binding);
		row_binding_free(&table->context, binding);
	}
	table->n_finished = 0;
}

void binding_table_clear(struct binding_table *table)
{
	struct row_binding *binding = table->by_id;

	journal_changes_clear(&table->unsaved);
	HASH_CLEAR(hh, table->by_id);
	while (binding)
		row_binding_free(&table->context, TAKE(binding, binding->hh.next));
	membership_clear(&table->membership);
	container_choices_free(TAKE_PTR(table->containers));
}

HOT void binding_table_save(struct binding_table *table, struct journal *journal)
{
	bool of_tasks = membership_needs_tasks(&table->membership);
	size_t count = HASH_COUNT(table->by_id) - table->n_finished;

	snapshot_put(journal->out, count);
	if (journal_begin_changes(journal, SECTION_VIEW, &table->unsaved, count)) {
		BINDING_TABLE_FOR_EACH (table, binding)
			if (!binding->finished)
				row_binding_save(&table->context, binding, of_tasks, journal);
	} else {
		for (struct journal_link *link = table->unsaved.list; link; link = link->next)
			row_binding_save(&table->context,
			                 CONTAINER_OF(link, struct row_binding, unsaved), of_tasks,
			                 journal);
	}
	journal_end_table(journal);
	journal_changes_saved(&table->unsaved, journal);
}

/* Whether the remainder is about to count an event that it has not counted so far. */
static bool remainder_grows(const struct backend_context *set)
{
	for (size_t i = 0; set->rows->remainder && i < set->plan->n_columns; i++)
		if (set->rows->remainder->tallies[i].withheld &&
		    set->plan->config->remainder_events[i] &&
		    set->plan->columns[i].event->kind != EVENT_CGROUP)
			return true;
	return false;
}

static int restore_binding(struct binding_table *table, const struct binding_state *saved,
                           const int *sources)
{
	struct account *account = accounts_find(table->context.accounts, saved->account);
	struct row_binding *binding;
	int r;

	if (binding_table_find(table, saved->account))
		return -EBADMSG;
	if (saved->role == ROLE_REMAINDER && !table->context.set->rows->remainder)
		return 0;
	if (!account) {
		rows_mark(table->context.set->rows, NULL, ALL_COLUMNS);
		return 0;
	}
	r = bind_account(table, account,
	                 (struct verdict){ with_remainder(table, account, (unsigned)saved->role),
	                                   saved->since_nsec },
	                 saved->since_nsec, &binding);
	if (r < 0)
		return r;
	if (saved->role & ROLE_WAITING && remainder_grows(table->context.set))
		binding->verdict.role |= ROLE_BEFORE_REMAINDER;
	binding->n_blurred = (unsigned)saved->n_blurred;
	for (unsigned i = 0; i < table->context.columns->n_values; i++)
		binding->last[i] = sources[i] >= 0 ? saved->last[sources[i]] : 0;
	return 0;
}

/* For an account that the saved set had judged, and had no binding for. */
static int restore_unbound(struct binding_table *table, struct account *account)
{
	/* A reload may have given the set a remainder. */
	struct verdict verdict = { account->ended
		                           ? 0
		                           : row_binding_outside_role(&table->context, account) };
	struct row_binding *binding;
	int r;

	if (!account->ended && !verdict.role)
		return 0;
	r = bind_account(table, account, verdict, 0, &binding);
	if (r < 0)
		return r;
	/* After a reload, the stored state may still need what the old set had finished. */
	if (account->ended)
		retire(table, binding);
	else
		row_binding_skip_past(&table->context, binding);
	return 0;
}

int binding_table_restore(struct binding_table *table, const struct view_state *saved,
                          const int *sources)
{
	int r = 0;

	table->membership.listing = false;
	table->seen_serial = saved->seen_serial;
	table->is_stale = table->containers;
	for (size_t i = 0; r == 0 && i < saved->n_bindings; i++)
		r = restore_binding(table, &saved->bindings[i], sources);
	for (struct account *account = table->context.accounts->list;
	     r == 0 && account && account->serial <= table->seen_serial; account = account->next)
		if (!binding_table_find(table, account->id))
			r = restore_unbound(table, account);
	return r;
}

int binding_table_judge_existing(struct binding_table *table)
{
	for (struct account *account = table->context.accounts->list; account;
	     account = account->next) {
		int r = account->ended ? 0 : judge(table, account, true);

		if (r < 0)
			return r;
		table->seen_serial = account->serial;
	}
	return 0;
}
