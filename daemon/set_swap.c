#include "set_swap.h"

void set_swap_clear(struct set_swap *swap)
{
	for (size_t i = 0; swap->successors && i < swap->config->n_sets; i++)
		set_free(swap->successors[i]);
	free(TAKE_PTR(swap->successors));
	config_free(TAKE_PTR(swap->config));
	fdbag_clear(&swap->taken);
}

static int build_successor(const struct set_table *table, struct set *old,
                           struct set_config *config, struct set **ret)
{
	AUTO_CLEAR(buffer) state = { 0 };
	AUTO_CLEAR(fdbag) fds = { 0 };

	set_collect(old);
	set_save(old, &(struct journal){ &state });
	set_lend_fds(old, &fds);
	if (state.failed || fds.failed)
		return -ENOMEM;
	return set_table_make_set(
	        table, config,
	        &(struct saved_set){ { state.data, state.size }, STATE_VERSION, &fds }, ret);
}

static int build_set(struct set_swap *swap, const struct set_table *table,
                     const struct set_diff *diff, size_t index)
{
	struct set_config *config = swap->config->sets[index];
	struct set *old = set_table_find(table, config->name),
	           **successor = &swap->successors[index];
	int r;

	if (!old)
		return set_table_make_set(table, config, NULL, successor);
	/* One that has failed, or had to do without BPF, gets another try even if it is unchanged.
	 */
	if (!set_names_contain(&diff->changed, config->name) && !set_status(old).failed &&
	    !set_status(old).fell_back)
		return 0;
	r = build_successor(table, old, config, successor);
	if (r < 0)
		return r;
	set_lend_fds(*successor, &swap->taken);
	return swap->taken.failed ? -ENOMEM : 0;
}

int set_swap_prepare(struct set_swap *swap, const struct set_table *table,
                     const struct set_diff *diff, struct problem_list *problems)
{
	const struct config *config = swap->config;

	swap->successors = calloc(config->n_sets + 1, sizeof(*swap->successors));
	if (!swap->successors)
		return -ENOMEM;
	for (size_t i = 0; i < config->n_sets; i++) {
		int r = build_set(swap, table, diff, i);

		if (r < 0) {
			problem_list_add(problems, config->sets[i]->origin,
			                 "cannot make the set %s: %s", config->sets[i]->name,
			                 strerror(-r));
			return r;
		}
	}
	return 0;
}

/* The table already has the new sets. */
static void retire(struct set_swap *swap, const struct set_table *table, struct set *set,
                   set_removed_fn removed)
{
	const struct set *successor = set_table_find(table, set_config(set)->name);

	if (successor == set)
		return;
	if (successor)
		set_disown_fds(set, &swap->taken);
	else
		removed(table->userdata, set);
	set_free(set);
}

void set_swap_commit(struct set_swap *swap, struct set_table *table, bool paused,
                     set_removed_fn removed)
{
	AUTO(config) old_config = table->config;
	AUTO_FREE struct set **old_sets = table->sets;
	struct set **sets = TAKE_PTR(swap->successors);
	size_t count = swap->config->n_sets;
	bool fresh[count + 1];

	for (size_t i = 0; i < count; i++) {
		fresh[i] = sets[i];
		sets[i] = sets[i] ?: set_table_find(table, swap->config->sets[i]->name);
	}
	table->config = TAKE_PTR(swap->config);
	table->sets = sets;
	for (size_t i = 0; i < old_config->n_sets; i++)
		retire(swap, table, old_sets[i], removed);
	for (size_t i = 0; i < count; i++)
		if (fresh[i])
			set_start(sets[i], paused);
}
