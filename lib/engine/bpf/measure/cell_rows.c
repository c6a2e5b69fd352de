#include "engine/bpf/measure/cell_rows.h"

#include <inttypes.h>
#include <limits.h>

#include "base/text.h"
#include "event/key_names.h"

#define PART_SELF "self"
#define PART_KERNEL "kernel"
#define PART_THROTTLED "throttled"

/* Goes before a name that would otherwise mean something else. */
#define ESCAPE "./"

/* As many as a path can have. */
#define ANCESTOR_LIMIT (PATH_MAX / 2)

HOT bool cell_owner_is_known(const struct binding_table *members, const struct ended_owners *ended,
                             const struct cell *cell)
{
	const struct account *account = accounts_find(members->context.accounts, cell->owner);

	return cell->owner == 0 || (account && account->serial <= members->seen_serial) ||
	       ended_owners_find(ended, cell->owner);
}

bool cell_keep_back(const struct binding_table *members, const struct cell *cell, bool can_stay)
{
	struct row_binding *binding = binding_table_find(members, cell->owner);

	if (!binding)
		return false;
	if (binding->verdict.role & ROLE_WAITING && can_stay) {
		binding->has_unread_cells = true;
		return true;
	}
	row_binding_add_role(&members->context, binding, ROLE_LACKING);
	return false;
}

/* A cgroup that has just been removed is still among the accounts that have ended. */
static const struct account *find_holder(const struct accounts *accounts, uint64_t cause)
{
	const struct account *account;

	if (cause & CAUSE_TASK)
		return accounts_find(accounts, cause & ~CAUSE_TASK);
	account = accounts_find_cgroup(accounts, cause);
	for (const struct account *ended = accounts->ended; !account && ended;
	     ended = ended->next_ended)
		if (ended->kind == ACCOUNT_CGROUP && ended->key == cause)
			account = ended;
	return account;
}

/* `name` may be in the buffer already. */
static const char *escape(const char *name, char buffer[KEY_NAME_SIZE])
{
	size_t length = strnlen(name, KEY_NAME_SIZE - sizeof(ESCAPE));

	memmove(buffer + strlen(ESCAPE), name, length);
	memcpy(buffer, ESCAPE, sizeof(ESCAPE) - 1);
	buffer[strlen(ESCAPE) + length] = '\0';
	return buffer;
}

/* A cgroup cannot pass for one of the fixed names, or for the row of a task. */
static const char *name_cgroup(const char *path, enum by by, char buffer[KEY_NAME_SIZE])
{
	static const char *const fixed[] = { PART_SELF, PART_KERNEL, PART_THROTTLED, PART_OTHER };

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (strcmp(path, fixed[i]) == 0)
			return escape(path, buffer);
	return by_is_tasks(by) && !path[strspn(path, "0123456789")] ? escape(path, buffer) : path;
}

/* A key cannot pass for PART_OTHER: other becomes ./other, which becomes ././other, and so on. */
static HOT const char *name_key(const char *name, char buffer[KEY_NAME_SIZE])
{
	const char *rest = name;

	while (strncmp(rest, ESCAPE, strlen(ESCAPE)) == 0)
		rest += strlen(ESCAPE);
	return strcmp(rest, PART_OTHER) == 0 ? escape(name, buffer) : name;
}

/* It may be in raw bytes. */
static const char *name_cause(const struct binding_table *members, const struct row *row,
                              uint64_t cause, char buffer[KEY_NAME_SIZE])
{
	enum by by = members->membership.config->by;
	const struct row_binding *binding;
	const struct account *holder;

	if (cause == CAUSE_KERNEL || cause == CAUSE_THROTTLED)
		return cause == CAUSE_KERNEL ? PART_KERNEL : PART_THROTTLED;
	holder = find_holder(members->context.accounts, cause);
	binding = holder ? binding_table_find(members, holder->id) : NULL;
	if (binding && binding->verdict.role & ROLE_MEMBER && !by_is_targets(by))
		return PART_SELF;
	for (size_t i = 0; binding && i < binding->n_rows; i++)
		if (binding->rows[i] == row)
			return PART_SELF;
	if (binding && binding->n_rows > 0) {
		const char *key = binding->rows[binding->n_rows - 1]->key;

		return by_is_tasks(by) ? key : name_cgroup(key, by, buffer);
	}
	if (holder && holder->kind != ACCOUNT_CGROUP)
		holder = holder->cgroup;
	return holder && holder->path ? name_cgroup(holder->path, by, buffer) : PART_OTHER;
}

static HOT void add_part(const struct binding_table *members, struct row *row, size_t column,
                         const struct cell *cell, uint64_t gain, bool past)
{
	const struct set_config *config = members->membership.config;
	const struct measure *measure = config->events.events[column].measure;
	AUTO_FREE char *valid = NULL;
	char buffer[KEY_NAME_SIZE];
	const char *name;

	if (measure->amount == AMOUNT_CPU_WAIT) {
		name = name_cause(members, row, cell->key, buffer);
		if (!text_is_valid(name))
			name = (valid = text_dup_valid(name)) ?: PART_OTHER;
	} else if (measure->key.type != FIELD_STRING && measure->key.storage == FIELD_SCALAR &&
	           measure->key.size <= sizeof(cell->key)) {
		name = name_key(key_names_of_number(measure->key_names, cell->key, buffer), buffer);
	} else {
		name = name_key(key_names_of_bytes(measure->key_names, cell->text, buffer), buffer);
	}
	(past ? tally_add_past_part : tally_add_part)(&row->tallies[column], name, gain,
	                                              config->max_keys);
}

static HOT void add_to_row(const struct binding_table *members, struct row *row, size_t column,
                           const struct cell *cell, uint64_t gain, bool past)
{
	rows_activate(members->context.set->rows, row);
	rows_touch(members->context.set->rows, row);
	switch (CELL_KIND(cell->tag)) {
	case CELL_VALUE:
		if (past)
			tally_add_past(&row->tallies[column], (struct counts){ .value = gain });
		else
			tally_add_exact(&row->tallies[column], gain);
		break;
	case CELL_PART:
		add_part(members, row, column, cell, gain, past);
		break;
	case CELL_SAMPLED_PART:
		add_part(members, row, column, cell, gain, past);
		tally_mark_parts_sampled(&row->tallies[column]);
		break;
	case CELL_BUCKET:
		(past ? tally_add_past_bucket : tally_add_bucket)(&row->tallies[column], cell->key,
		                                                  gain);
		break;
	case CELL_LOSS:
		rows_mark(members->context.set->rows, row, column);
	}
}

static const struct row_binding *find_live(const struct binding_table *members, uint64_t id)
{
	const struct row_binding *binding = binding_table_find(members, id);

	return binding && !binding->finished ? binding : NULL;
}

/* The nearest of a removed cgroup's ancestors that is still in the set, or NULL. */
static const struct row_binding *find_ancestor(const struct binding_table *members,
                                               const struct ended_owners *ended,
                                               const struct ended_owner_state *cgroup)
{
	for (int i = 0; cgroup && i < ANCESTOR_LIMIT; i++) {
		if (find_live(members, cgroup->heir))
			return find_live(members, cgroup->heir);
		cgroup = ended_owners_find(ended, cgroup->heir);
	}
	return NULL;
}

static struct row *find_task_row(const struct rows *rows, const struct ended_owner_state *task)
{
	char key[24];

	snprintf(key, sizeof(key), "%" PRIu64, task->heir);
	return rows_find(rows, key, task->row_id);
}

HOT void cell_add_to_rows(const struct binding_table *members, const struct ended_owners *ended,
                          size_t column, const struct cell *cell, uint64_t gain)
{
	const struct row_binding *binding = find_live(members, cell->owner);
	const struct ended_owner_state *gone =
	        binding ? NULL : ended_owners_find(ended, cell->owner);
	const struct set_config *config = members->membership.config;
	const struct backend_context *set = members->context.set;
	uint64_t role = binding ? binding->verdict.role : gone ? gone->role : 0;
	bool past = binding && role & ROLE_OVERDUE;
	struct row *row = NULL;

	if (!set_config_wants_cpu(config, CELL_CPU(cell->tag)) ||
	    (cell->owner && !(role & (ROLE_MEMBER | ROLE_SUSPECT | ROLE_REMAINDER))))
		return;
	if (config->by == BY_TOTAL)
		row = rows_find(set->rows, "all", 0);
	else if (!by_is_targets(config->by))
		row = cpu_rows_find(set->cpu_rows, CELL_CPU(cell->tag));
	if (role & ROLE_SUSPECT || (!row && !by_is_targets(config->by))) {
		rows_mark(set->rows, NULL, column);
		return;
	}
	if (gone && config->by == BY_CGROUP)
		binding = find_ancestor(members, ended, gone);
	else if (gone && by_is_tasks(config->by))
		row = find_task_row(set->rows, gone);
	if (row) {
		add_to_row(members, row, column, cell, gain, past);
		return;
	}
	for (size_t i = 0; binding && i < binding->n_rows; i++)
		add_to_row(members, binding->rows[i], column, cell, gain, past);
	row = binding ? row_binding_remainder(&members->context, binding, column) : NULL;
	if (row)
		add_to_row(members, row, column, cell, gain, past);
	/* It is for a thread that has yet to run, and so has no account. */
	set->rows->incomplete |=
	        binding && binding->n_rows == 0 && binding->verdict.role & ROLE_MEMBER;
}
