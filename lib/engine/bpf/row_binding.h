/*
 * A binding ties one account to the rows of one set that its counts go to. `last` holds the
 * account's sums as of the previous commit, and is saved with the rows' totals. So a kill at any
 * instant neither loses a count nor repeats one.
 */
#pragma once

#include "engine/bpf/column_map.h"
#include "engine/bpf/membership.h"

struct row_binding {
	/* The account's, by which the owner hashes it. */
	uint64_t id;
	/* Held. */
	struct account *account;
	struct verdict verdict;
	/* Of a thread: when its process started. */
	uint64_t process_start_nsec;
	unsigned n_blurred;
	/* Its account has ended and been collected, and it has no rows any more. */
	bool finished;
	/* With ROLE_WAITING: one of its cells has gained. */
	bool has_unread_cells;

	/* For an account by CPU, where the set's rows are CPUs; otherwise CPU_ANY. */
	int cpu;
	/* Held. A cgroup's counts also go to the rows of its ancestors. */
	struct row **rows;
	size_t n_rows;

	struct row_binding *next_finished;
	struct journal_link unsaved;
	UT_hash_handle hh;
	uint64_t last[];
};

/* What one set's bindings share. */
struct binding_context {
	const struct backend_context *set;
	struct accounts *accounts;
	struct column_map *columns;
	struct journal_changes *unsaved;
};

static inline void row_binding_add_role(const struct binding_context *context,
                                        struct row_binding *binding, unsigned role)
{
	binding->verdict.role |= role;
	if (!binding->finished)
		journal_changes_note(context->unsaved, &binding->unsaved);
}

/* The role of an account that is no member: ROLE_REMAINDER, or 0. */
unsigned row_binding_outside_role(const struct binding_context *context,
                                  const struct account *account);

/* The set's remainder, if the binding has no row that is shown and the column counts; or NULL. */
struct row *row_binding_remainder(const struct binding_context *context,
                                  const struct row_binding *binding, size_t column);

/* `parent` is the binding of the account's parent, or NULL. The account is taken to be at 0. */
int row_binding_new(const struct binding_context *context, struct account *account,
                    struct verdict verdict, const struct row_binding *parent,
                    uint64_t process_start_nsec, struct row_binding **ret);

/*
 * For an account in a container, whose role or whose parent's rows may have grown: takes up the
 * rows that it now has. The caller sets the role first.
 */
int row_binding_extend(const struct binding_context *context, struct row_binding *binding,
                       const struct row_binding *parent);

/* It leaves its rows held, for a set that is going away. */
void row_binding_free(const struct binding_context *context, struct row_binding *binding);

/* Takes the account's present sums as `last`, in the columns that are not counting yet. */
void row_binding_baseline(const struct binding_context *context, struct row_binding *binding);

/* The same in every column, for an account that the set has only now taken an interest in. */
void row_binding_skip_past(const struct binding_context *context, struct row_binding *binding);

/*
 * Adds what is new in the account to the rows, unless the set is disabled. With ROLE_WAITING it
 * leaves that in the account, and tells that the sample is incomplete.
 */
void row_binding_collect(const struct binding_context *context, struct row_binding *binding,
                         bool commit);

/* Marks the rows if a slice may have been charged to the wrong side of a move or a rename. */
void row_binding_check_blur(const struct binding_context *context, struct row_binding *binding);

/* For a task with a row of its own: shows it once it has run, and keeps its name current. */
void row_binding_refresh(const struct binding_context *context, struct row_binding *binding,
                         bool may_have_moved);

/* For an account that has ended: collects its last counts, and lets go of its rows. */
void row_binding_finish(const struct binding_context *context, struct row_binding *binding);

void row_binding_save(const struct binding_context *context, const struct row_binding *binding,
                      bool of_tasks, struct journal *journal);
