/* The accounts that belong to one set. It has each new account judged, and binds it to its rows. */
#pragma once

#include "engine/bpf/container_choices.h"
#include "engine/bpf/row_binding.h"

/* Its owner fills in `context`, `membership` and `containers`; the rest starts from 0. */
struct binding_table {
	struct binding_context context;
	struct membership membership;
	/* For a confined set: its base's table, which judges first. Without one, nothing belongs.
	 */
	const struct binding_table *base;
	struct container_choices *containers;

	/* In the order of the accounts. */
	struct row_binding *by_id;
	/*
	 * Those whose accounts have ended. A restart from the saved state would read their sums
	 * again, so the slots are kept until the state has been saved without them.
	 */
	struct row_binding *finished;
	size_t n_finished;

	struct journal_changes unsaved;

	/*
	 * Values of the accounts' n_touches. A binding whose account was last touched by the first
	 * has nothing new. The others are as of the last tick's collection, and of the latest.
	 */
	uint64_t idle_until, ticked_until, collected_until;

	/* Accounts up to this one have been judged. */
	uint64_t seen_serial;
	size_t n_targets;
	bool has_matched;

	/* The accounts in containers are to be judged again. */
	bool is_stale;
	/* How often that has been done; and for the base, as of the last look. */
	unsigned n_judgements, seen_base_judgements;
	/* Accounts that have ended, and wait for a container's name. */
	size_t n_ended_waiting;
	/* Some binding may have ROLE_WAITING. */
	bool has_waiting;
	unsigned seen_marks_on_all;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a variable
#define BINDING_TABLE_FOR_EACH(table, binding)                                                     \
	for (struct row_binding *binding = (table)->by_id; binding; binding = binding->hh.next)
// NOLINTEND(bugprone-macro-parentheses)

/* It leaves the rows held, for a set that is going away. */
void binding_table_clear(struct binding_table *table);

/* One of these two comes first. sources[i] is where value i was in the saved bindings, or -1. */
int binding_table_judge_existing(struct binding_table *table);
int binding_table_restore(struct binding_table *table, const struct view_state *saved,
                          const int *sources);

int binding_table_judge_new(struct binding_table *table);

/*
 * After that, if it is stale. An account that has stopped waiting must then be settled, once the
 * cells have been read: its counts go to its rows, and it is finished if it has ended.
 */
bool binding_table_is_stale(struct binding_table *table);
int binding_table_judge_again(struct binding_table *table);
void binding_table_settle(struct binding_table *table, struct row_binding *binding);

/* These two go only through the bindings whose accounts have been touched of late. */
void binding_table_refresh(struct binding_table *table, bool may_have_moved);
void binding_table_collect(struct binding_table *table, bool commit);

/* For when any binding may have changed, or have something to collect. */
void binding_table_touch_all(struct binding_table *table);

/* After each tick. It also limits the wait for names, and marks those that wait as the set is. */
void binding_table_ticked(struct binding_table *table);

/* Whether one of its accounts has ended; and finishing those that have, unless they wait. */
bool binding_table_has_ended(const struct binding_table *table);
void binding_table_finish_ended(struct binding_table *table);

/* Once the state has been saved without them. */
void binding_table_free_finished(struct binding_table *table);

/* Whether any of its accounts can have ROLE_IN_CONTAINER. */
static inline bool binding_table_has_containers(const struct binding_table *table)
{
	return table->containers || (table->base && table->base->containers);
}

/* By the account's id; or NULL. */
struct row_binding *binding_table_find(const struct binding_table *table, uint64_t id);

/* Whether the cgroup that holds the account, if there is one, is outside the set. */
bool binding_table_is_outermost(const struct binding_table *table, const struct account *account);

void binding_table_save(struct binding_table *table, struct journal *journal);
