#include "set_diff.h"

#include "base/array.h"

static int add_name(struct set_names *list, const char *name)
{
	AUTO_FREE char *copy = strdup(name);

	if (!copy || ARRAY_RESERVE(list->names, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->names[list->count++] = TAKE_PTR(copy);
	return 0;
}

static void clear_names(struct set_names *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->names[i]);
	free(list->names);
	*list = (struct set_names){ 0 };
}

bool set_names_contain(const struct set_names *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->names[i], name) == 0)
			return true;
	return false;
}

static const struct set_config *find_set(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->n_sets; i++)
		if (strcmp(config->sets[i]->name, name) == 0)
			return config->sets[i];
	return NULL;
}

static int differs(const struct set_config *a, const struct set_config *b)
{
	AUTO_CLEAR(buffer) left = { 0 };
	AUTO_CLEAR(buffer) right = { 0 };

	set_config_identity(a, &left);
	set_config_identity(b, &right);
	if (left.failed || right.failed)
		return -ENOMEM;
	/* `keep` changes no sample, so it is not in the identity and makes no new generation. */
	return a->keep_usec != b->keep_usec || left.size != right.size ||
	       memcmp(left.data, right.data, left.size) != 0;
}

/* `old` is NULL if there was no set of that name. */
static int compare_set(struct set_diff *diff, const struct set_config *old,
                       const struct set_config *new)
{
	int r;

	if (!old)
		return add_name(&diff->added, new->name);
	r = differs(old, new);
	return r > 0 ? add_name(&diff->changed, new->name) : r;
}

int set_diff_compute(struct set_diff *diff, const struct config *old, const struct config *new)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < old->n_sets; i++)
		if (!find_set(new, old->sets[i]->name))
			r = add_name(&diff->removed, old->sets[i]->name);
	for (size_t i = 0; r == 0 && i < new->n_sets; i++)
		r = compare_set(diff, find_set(old, new->sets[i]->name), new->sets[i]);
	return r;
}

void set_diff_clear(struct set_diff *diff)
{
	clear_names(&diff->added);
	clear_names(&diff->changed);
	clear_names(&diff->removed);
}
