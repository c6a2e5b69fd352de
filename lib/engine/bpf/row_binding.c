#include "engine/bpf/row_binding.h"

#include <sys/param.h>

#include "base/clock.h"
#include "event/spec.h"

static const volatile struct account_header *header_of(const struct binding_context *context,
                                                       const struct row_binding *binding)
{
	return accounts_header(context->accounts, binding->account);
}

static const struct set_config *config_of(const struct binding_context *context)
{
	return context->set->plan->config;
}

static bool is_task(const struct account *account)
{
	return account->kind == ACCOUNT_PROCESS || account->kind == ACCOUNT_THREAD;
}

static void copy_name(const struct binding_context *context, struct row *row,
                      const volatile struct account_header *header)
{
	char name[sizeof(header->name) + 1] = "";

	memcpy(name, (const char *)header->name, sizeof(header->name));
	rows_set_name(context->set->rows, row, name);
}

/* Whether the account is of the very thing that its row stands for, and not of a part of it. */
static bool names_row(const struct binding_context *context, const struct row_binding *binding)
{
	return (binding->account->kind == ACCOUNT_THREAD) == (config_of(context)->by == BY_THREAD);
}

static void update_cgroup(const struct binding_context *context, const struct row_binding *binding)
{
	/* Where a task has gone may be outside of what a restricted set is to show. */
	const struct account *cgroup =
	        config_of(context)->restricted && scope_is_cgroups(config_of(context)->base->scope)
	                ? binding->account->cgroup
	                : accounts_location(context->accounts, binding->account);

	rows_set_cgroup(context->set->rows, binding->rows[0], cgroup ? cgroup->path : NULL);
}

static void update_process(const struct binding_context *context, const struct row_binding *binding,
                           bool is_new)
{
	const struct account *process;
	const volatile struct account_header *header;
	char name[sizeof(header->name) + 1] = "";

	if (config_of(context)->by != BY_THREAD)
		return;
	process = accounts_process_of(context->accounts, binding->account);
	/* An account that has ended may be from before the process's last rename. */
	if (!process || (process->ended && !is_new))
		return;
	header = accounts_header(context->accounts, process);
	memcpy(name, (const char *)header->name, sizeof(header->name));
	rows_set_label(context->set->rows, binding->rows[0], LABEL_PROCESS, name);
}

static int hold_row(const struct binding_context *context, struct row_binding *binding,
                    const char *key, uint64_t id, uint64_t start_nsec)
{
	int r = rows_hold_task(context->set->rows, key, id, start_nsec,
	                       &binding->rows[binding->n_rows]);

	if (r < 0)
		return r;
	if (by_is_targets(config_of(context)->by))
		binding->rows[binding->n_rows]->absence = REASON_NONE;
	binding->n_rows++;
	return 0;
}

/* A task keeps its account until it runs and some set wants it, so it may have left long ago. */
static bool has_left(const struct binding_context *context, const struct row_binding *binding)
{
	return config_of(context)->transient && scope_is_cgroups(config_of(context)->scope) &&
	       accounts_location(context->accounts, binding->account) != binding->account->cgroup;
}

/* A task's id is its start time as /proc has it. */
static int hold_task_row(const struct binding_context *context, struct row_binding *binding)
{
	const volatile struct account_header *header = header_of(context, binding);
	uint64_t tick_nsec = USEC_PER_SEC * NSEC_PER_USEC / sysconf(_SC_CLK_TCK);
	bool own = names_row(context, binding);
	const struct account *process =
	        own ? NULL : accounts_find(context->accounts, header->parent);
	uint64_t start_nsec = own ? header->start_nsec : binding->process_start_nsec;
	char key[16], pid[16];
	int r;

	/* A row of listed threads does not stand for their whole process, and has no id. */
	if (!own && config_of(context)->scope == SCOPE_TID)
		start_nsec = 0;
	snprintf(pid, sizeof(pid), "%d", header->pid);
	snprintf(key, sizeof(key), "%d",
	         config_of(context)->by == BY_THREAD ? header->tid : header->pid);
	r = hold_row(context, binding, key, start_nsec / tick_nsec, start_nsec);
	if (r < 0)
		return r;
	if (own || !binding->rows[0]->name) {
		copy_name(context, binding->rows[0],
		          process ? accounts_header(context->accounts, process) : header);
		rows_set_label(context->set->rows, binding->rows[0], LABEL_PID, pid);
		update_cgroup(context, binding);
		update_process(context, binding, true);
	}
	/* Most of a machine's tasks sleep, and get a row only when they run. */
	if (config_of(context)->scope != SCOPE_MACHINE && !has_left(context, binding))
		rows_activate(context->set->rows, binding->rows[0]);
	return 0;
}

static int hold_cgroup_rows(const struct binding_context *context, struct row_binding *binding,
                            const struct row_binding *parent)
{
	int r;

	for (; parent && binding->n_rows < parent->n_rows; binding->n_rows++) {
		binding->rows[binding->n_rows] = parent->rows[binding->n_rows];
		binding->rows[binding->n_rows]->holders++;
	}
	if (!(binding->verdict.role & ROLE_TARGET) || !binding->account->path)
		return 0;
	r = hold_row(context, binding, binding->account->path, binding->account->key, 0);
	if (r == 0)
		rows_activate(context->set->rows, binding->rows[binding->n_rows - 1]);
	return r;
}

static int hold_rows(const struct binding_context *context, struct row_binding *binding,
                     const struct row_binding *parent)
{
	enum account_kind kind = binding->account->kind;
	enum by by = config_of(context)->by;

	if (!(binding->verdict.role & ROLE_MEMBER))
		return 0;
	if (by == BY_CGROUP)
		return hold_cgroup_rows(context, binding, parent);
	if (by_is_tasks(by))
		return kind == ACCOUNT_THREAD || (kind == ACCOUNT_PROCESS && by == BY_PROCESS)
		               ? hold_task_row(context, binding)
		               : 0;
	if (by == BY_TOTAL)
		return hold_row(context, binding, "all", 0, 0);
	if (kind != ACCOUNT_CGROUP)
		binding->cpu = header_of(context, binding)->cpu;
	return 0;
}

static void release_rows(const struct binding_context *context, struct row_binding *binding)
{
	while (binding->n_rows > 0)
		rows_release(context->set->rows, binding->rows[--binding->n_rows]);
}

unsigned row_binding_outside_role(const struct binding_context *context,
                                  const struct account *account)
{
	bool of_cgroup = account->kind == ACCOUNT_CGROUP || account->kind == ACCOUNT_CGROUP_CPU;

	return context->set->rows->remainder && of_cgroup ? ROLE_REMAINDER : 0;
}

static inline bool is_left_over(const struct row_binding *binding)
{
	for (size_t i = 0; i < binding->n_rows; i++)
		if (binding->rows[i]->visibility == ROW_SHOWN)
			return false;
	return binding->verdict.role & (ROLE_MEMBER | ROLE_REMAINDER);
}

HOT struct row *row_binding_remainder(const struct binding_context *context,
                                      const struct row_binding *binding, size_t column)
{
	struct row *remainder = context->set->rows->remainder;

	return remainder && !remainder->tallies[column].withheld && is_left_over(binding)
	               ? remainder
	               : NULL;
}

/* In a container, any of the cgroups above may come to have a row. */
static size_t room_for_rows(const struct account *account, struct verdict verdict,
                            const struct row_binding *parent)
{
	size_t count = 1;

	if (!(verdict.role & ROLE_IN_CONTAINER))
		return count + (parent ? parent->n_rows : 0);
	while ((account = account->cgroup))
		count++;
	return count;
}

int row_binding_new(const struct binding_context *context, struct account *account,
                    struct verdict verdict, const struct row_binding *parent,
                    uint64_t process_start_nsec, struct row_binding **ret)
{
	size_t n_values = context->columns->n_values,
	       n_rows = room_for_rows(account, verdict, parent);
	AUTO_FREE struct row_binding *binding = calloc(
	        1, sizeof(*binding) + n_values * sizeof(uint64_t) + n_rows * sizeof(struct row *));
	int r;

	if (!binding)
		return -ENOMEM;
	binding->id = account->id;
	binding->account = account;
	binding->verdict = verdict;
	binding->process_start_nsec = process_start_nsec;
	binding->cpu = CPU_ANY;
	binding->rows = (struct row **)(binding->last + n_values);
	r = hold_rows(context, binding, parent);
	if (r < 0) {
		release_rows(context, binding);
		return r;
	}
	account_hold(account);
	*ret = TAKE_PTR(binding);
	return 0;
}

int row_binding_extend(const struct binding_context *context, struct row_binding *binding,
                       const struct row_binding *parent)
{
	size_t n_old = binding->n_rows;
	struct row *old[n_old + 1];
	int r;

	memcpy(old, binding->rows, n_old * sizeof(struct row *));
	binding->n_rows = 0;
	r = hold_rows(context, binding, parent);
	if (r < 0) {
		release_rows(context, binding);
		binding->n_rows = n_old;
		memcpy(binding->rows, old, n_old * sizeof(struct row *));
		return r;
	}
	/* The old rows are among the new, in the same order. */
	for (size_t i = 0, kept = 0; i < binding->n_rows; i++) {
		if (kept < n_old && binding->rows[i] == old[kept])
			kept++;
		else if (binding->verdict.role & ROLE_LACKING)
			rows_mark(context->set->rows, binding->rows[i], ALL_COLUMNS);
	}
	while (n_old > 0)
		rows_release(context->set->rows, old[--n_old]);
	return 0;
}

void row_binding_free(const struct binding_context *context, struct row_binding *binding)
{
	account_release(context->accounts, binding->account);
	free(binding);
}

static inline uint64_t sum_of(const struct binding_context *context,
                              const struct row_binding *binding, unsigned word)
{
	return bpf_table_sum(context->accounts->table, ID_SLOT(binding->id), word);
}

static void take_baseline(const struct binding_context *context, struct row_binding *binding,
                          bool all)
{
	const struct column_map *map = context->columns;

	for (const struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++) {
		uint64_t *last = &binding->last[feed->first_value];

		for (unsigned i = 0; (all || !feed->counting) && i < feed->n_values; i++) {
			if (i < LAST_OWED)
				last[i] = sum_of(context, binding, feed->word + i);
			else if (i > LAST_OWED)
				last[i] = sum_of(context, binding,
				                 shared_counter_clock_word(feed->counter) + 1 + i -
				                         LAST_CLOCK_RUNNING);
		}
	}
}

void row_binding_baseline(const struct binding_context *context, struct row_binding *binding)
{
	take_baseline(context, binding, false);
}

void row_binding_skip_past(const struct binding_context *context, struct row_binding *binding)
{
	take_baseline(context, binding, true);
}

/* What a sum has gained over its last value. */
static inline uint64_t take_gain(uint64_t sum, uint64_t *last, bool commit)
{
	uint64_t gain = sum - *last;

	/* Sums wrap. On some kernels an event's times can also step back a little. */
	if (gain == 0 || gain > INT64_MAX)
		return 0;
	if (commit)
		*last = sum;
	return gain;
}

/* `word` is that of the count, and `last` points at the time running. */
static struct counts take_times(const struct binding_context *context,
                                const struct row_binding *binding, unsigned word, uint64_t *last,
                                bool commit)
{
	uint64_t running = take_gain(sum_of(context, binding, word + 1), &last[0], commit);
	uint64_t missed = take_gain(sum_of(context, binding, word + 2), &last[1], commit);

	return (struct counts){ .enabled = running + missed, .running = running };
}

/* An account that ran for `nsec` is taken to have been measured as much as the whole machine. */
static struct counts share_of_machine(uint64_t nsec, uint64_t wanted, uint64_t measured)
{
	if (nsec == 0 || wanted == 0)
		return (struct counts){ 0 };
	/* Rounding must not make an estimate look exact. */
	return (struct counts){
		.enabled = nsec,
		.running = MIN(counts_scale(nsec, measured, wanted), nsec - (measured < wanted)),
	};
}

static struct counts take_timed(const struct binding_context *context, struct row_binding *binding,
                                const struct feed *feed, bool commit)
{
	const struct shared_column *column = &feed->counter->columns[feed->index];
	uint64_t *last = &binding->last[feed->first_value], wanted = 0;
	struct counts span = take_times(context, binding, feed->word, &last[LAST_RUNNING], commit);

	if (feed->counter->has_clock)
		wanted = take_times(context, binding, shared_counter_clock_word(feed->counter),
		                    &last[LAST_CLOCK_RUNNING], commit)
		                 .enabled;
	if (!context->accounts->table->control->options.has_times) {
		/* A pinned event that lost its counter cannot be read, but its clock can. */
		span = share_of_machine(MAX(span.enabled, wanted),
		                        column->wanted_nsec - feed->wanted_nsec,
		                        column->measured_nsec - feed->measured_nsec);
	} else if (column->n_interruptions != feed->n_interruptions) {
		/* A stopped event's own times do not tell how long it was wanted. */
		span.enabled = MAX(span.enabled, wanted);
	}
	return span;
}

/* The clocks also run while a CPU has nothing to do. What else is counted then did happen. */
static bool is_idle_time(const struct binding_context *context, const struct row_binding *binding,
                         size_t column)
{
	return (binding->account->key & IDLE_ID) == IDLE_ID &&
	       event_spec_is_clock(context->set->plan->columns[column].event);
}

static void add_span(const struct binding_context *context, struct row_binding *binding,
                     const struct feed *feed, struct counts span, bool commit)
{
	struct row *cpu_row = cpu_rows_find(context->set->cpu_rows, binding->cpu);
	struct row **rows = cpu_row ? &cpu_row : binding->rows;
	uint64_t *owed = &binding->last[feed->first_value + LAST_OWED], still_owed = 0;
	size_t n_rows = cpu_row ? 1 : binding->n_rows;
	struct row *remainder = row_binding_remainder(context, binding, feed->column);

	if (binding->verdict.role & ROLE_SUSPECT && span.value > 0)
		rows_mark(context->set->rows, NULL, feed->column);
	if (remainder && is_idle_time(context, binding, feed->column))
		remainder = NULL;
	for (size_t i = 0; i < n_rows + (remainder != NULL); i++) {
		struct row *row = i < n_rows ? rows[i] : remainder;
		struct tally *tally = &row->tallies[feed->column];

		rows_touch(context->set->rows, row);
		if (binding->verdict.role & ROLE_OVERDUE) {
			tally_add_past(tally, span);
			continue;
		}
		if (!feed->timed) {
			tally_add_exact(tally, span.value);
			continue;
		}
		still_owed = *owed;
		tally_add(tally, span, &still_owed);
	}
	if (feed->timed && commit)
		*owed = still_owed;
}

static bool has_gained(const struct binding_context *context, const struct row_binding *binding)
{
	const struct column_map *map = context->columns;

	for (const struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++)
		if (feed->counting &&
		    sum_of(context, binding, feed->word) != binding->last[feed->first_value])
			return true;
	return false;
}

/* Returns whether its counts are to stay in the account. */
static bool keep_back(const struct binding_context *context, struct row_binding *binding,
                      bool commit)
{
	unsigned *role = &binding->verdict.role;

	if (!(*role & ROLE_WAITING) || !context->columns->enabled) {
		if (commit && (!(*role & ROLE_WAITING) || *role & ROLE_OVERDUE))
			*role |= ROLE_LACKING;
		return false;
	}
	if (binding->has_unread_cells || has_gained(context, binding)) {
		context->set->rows->incomplete = true;
		*role |= commit ? ROLE_OVERDUE : 0;
	}
	return true;
}

HOT void row_binding_collect(const struct binding_context *context, struct row_binding *binding,
                             bool commit)
{
	const struct column_map *map = context->columns;

	journal_changes_note(context->unsaved, &binding->unsaved);
	if (binding->verdict.role & ROLE_IN_CONTAINER && keep_back(context, binding, commit))
		return;
	for (const struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++) {
		struct counts span = { 0 };

		if (!feed->counting)
			continue;
		if (feed->timed)
			span = take_timed(context, binding, feed, commit);
		span.value = take_gain(sum_of(context, binding, feed->word),
		                       &binding->last[feed->first_value], commit);
		if ((span.value || span.enabled) && map->enabled)
			add_span(context, binding, feed, span, commit);
	}
}

void row_binding_check_blur(const struct binding_context *context, struct row_binding *binding)
{
	unsigned n_blurred = header_of(context, binding)->n_blurred;

	if (TAKE(binding->n_blurred, n_blurred) == n_blurred)
		return;
	journal_changes_note(context->unsaved, &binding->unsaved);
	if (!context->columns->enabled)
		return;
	if (is_task(binding->account) && !(binding->verdict.role & ROLE_JOINED))
		return;
	if (context->set->rows->remainder && is_left_over(binding))
		rows_mark(context->set->rows, context->set->rows->remainder, ALL_COLUMNS);
	if (binding->verdict.role & ROLE_WAITING)
		binding->verdict.role |= ROLE_LACKING;
	if (!(binding->verdict.role & ROLE_MEMBER) &&
	    binding->verdict.role & (ROLE_REMAINDER | ROLE_IN_CONTAINER))
		return;
	for (size_t i = 0; i < MAX(binding->n_rows, 1); i++)
		rows_mark(context->set->rows, binding->n_rows ? binding->rows[i] : NULL,
		          ALL_COLUMNS);
}

HOT void row_binding_refresh(const struct binding_context *context, struct row_binding *binding,
                             bool may_have_moved)
{
	struct row *row = binding->n_rows > 0 ? binding->rows[0] : NULL;

	if (!row || !by_is_tasks(config_of(context)->by))
		return;
	/* With `cpus`, that it has run says nothing about where. */
	if (row->visibility == ROW_PENDING &&
	    (config_of(context)->cpus || has_left(context, binding)
	             ? has_gained(context, binding)
	             : header_of(context, binding)->n_slices > 0))
		rows_activate(context->set->rows, row);
	if (!names_row(context, binding) || header_of(context, binding)->superseded)
		return;
	/* Any other gets a new account when it is renamed. */
	if (binding->account->kind == ACCOUNT_THREAD ||
	    header_of(context, binding)->flags & ACCOUNT_MANY_NAMES)
		copy_name(context, row, header_of(context, binding));
	if (may_have_moved) {
		update_cgroup(context, binding);
		update_process(context, binding, false);
	}
}

void row_binding_finish(const struct binding_context *context, struct row_binding *binding)
{
	row_binding_refresh(context, binding, false);
	row_binding_check_blur(context, binding);
	row_binding_collect(context, binding, true);
	release_rows(context, binding);
	binding->finished = true;
}

HOT void row_binding_save(const struct binding_context *context, const struct row_binding *binding,
                          bool of_tasks, struct journal *journal)
{
	size_t entry = journal_begin_entry(journal, binding->id);
	struct buffer *out = journal->out;

	SNAPSHOT_PUT(out, binding->id, binding->verdict.role, binding->n_blurred);
	if (of_tasks) {
		const volatile struct account_header *header = header_of(context, binding);
		bool is_thread = binding->account->kind == ACCOUNT_THREAD;

		SNAPSHOT_PUT(out, (uint64_t)header->pid, is_thread ? (uint64_t)header->tid : 0,
		             header->start_nsec,
		             is_thread ? binding->process_start_nsec : binding->verdict.since_nsec);
	}
	buffer_add(out, binding->last, context->columns->n_values * sizeof(*binding->last));
	journal_end_entry(journal, entry);
}
