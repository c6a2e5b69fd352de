#include "remote/ranking.h"

#include "engine/label.h"
#include "target/glob.h"

/* The first question is who is doing it: a service, else a process, else a CPU. */
static const char *const by_order[] = { "total", "node",   "socket",  "core",
	                                "cpu",   "thread", "process", "cgroup" };

/* What a set's rows say of the targets. */
enum coverage {
	COVERS_NONE,
	COVERS_MAYBE,
	COVERS_SOME,
};

void ranking_clear(struct ranking *ranking)
{
	free(ranking->entries);
}

/* What a target of this kind would be matched against; NULL if such rows do not tell. */
static const char *name_of(const struct counterd_row *row, const char *by, enum scope scope)
{
	bool is_cgroup = strcmp(by, "cgroup") == 0, is_task = counterd_row_name(row);

	if (!is_task && (!is_cgroup || scope_is_tasks(scope)))
		return NULL;
	switch (scope) {
	case SCOPE_PID:
		return counterd_row_label(row, label_name(LABEL_PID));
	case SCOPE_PROCESS:
		return counterd_row_label(row, label_name(LABEL_PROCESS)) ?: counterd_row_name(row);
	case SCOPE_CGROUP:
		return is_cgroup ? counterd_row_key(row)
		                 : counterd_row_label(row, label_name(LABEL_CGROUP));
	case SCOPE_UNIT:
		return counterd_row_label(row, label_name(LABEL_UNIT)) ?: "";
	case SCOPE_CONTAINER:
		return counterd_row_label(row, label_name(LABEL_CONTAINER)) ?: "";
	case SCOPE_POD:
		return counterd_row_label(row, label_name(LABEL_POD)) ?: "";
	default:
		return NULL;
	}
}

/* This only orders the sets, so near enough will do: the daemon decides what each covers. */
static bool matches(enum scope scope, const char *target, const char *name)
{
	size_t length;

	if (scope_is_containers(scope))
		target = basename(target);
	target += scope == SCOPE_CGROUP ? strspn(target, "/") : 0;
	if (glob_match(target, name))
		return true;
	length = strlen(scope == SCOPE_UNIT ? target : name);
	if (strncmp(name, target, length) != 0)
		return false;
	return scope == SCOPE_UNIT ? strcmp(name + length, ".service") == 0
	                           : scope == SCOPE_CGROUP && target[length] == '/';
}

static enum coverage judge(const struct ranking_entry *entry, const struct counterd_sample *sample,
                           enum scope scope, const struct words *targets)
{
	enum coverage coverage = COVERS_NONE;
	const struct counterd_row *row;

	for (size_t i = 0; (row = counterd_sample_row(sample, i)); i++) {
		const char *name = name_of(row, entry->set->by, scope);

		if (!name || entry->whole_machine)
			coverage = COVERS_MAYBE;
		for (size_t j = 0; name && j < targets->count; j++)
			if (matches(scope, targets->words[j], name))
				return COVERS_SOME;
	}
	return coverage;
}

static size_t rank_rows(const struct catalog_set *set)
{
	size_t place = 0;

	while (place + 1 < ARRAY_SIZE(by_order) && strcmp(set->by, by_order[place]) != 0)
		place++;
	return 1 + place;
}

/* The score stays 0 for a set that has nothing to show. */
static void assess(struct ranking_entry *entry, const char *socket, enum scope scope,
                   const struct words *targets)
{
	const struct catalog_set *set = entry->set;
	AUTO(counterd_reply) reply = NULL;
	const struct counterd_sample *sample;
	bool counts = false;

	for (size_t i = 0; i < set->n_events; i++)
		counts |= strcmp(set->events[i].state, "counting") == 0;
	if (!counts || remote_ask(socket, "io.counterd.Read", set->name, &reply, NULL) < 0)
		return;
	sample = counterd_reply_sample(reply);
	if (!sample || !counterd_sample_row(sample, 0))
		return;
	entry->whole_machine = counterd_sample_targets(sample, &(uint64_t){ 0 }) < 0;
	entry->score = rank_rows(set) + ARRAY_SIZE(by_order) * judge(entry, sample, scope, targets);
}

/* Equals keep the order of the config. */
static int compare_entries(const void *left, const void *right)
{
	const struct ranking_entry *a = left, *b = right;

	if (a->score != b->score)
		return a->score > b->score ? -1 : 1;
	return (a->set > b->set) - (a->set < b->set);
}

int ranking_build(struct ranking *ranking, const struct catalog *catalog, const char *socket,
                  enum scope scope, const struct words *targets)
{
	ranking->entries = calloc(catalog->n_sets + 1, sizeof(*ranking->entries));
	if (!ranking->entries)
		return -ENOMEM;
	for (size_t i = 0; i < catalog->n_sets; i++) {
		struct ranking_entry entry = { &catalog->sets[i] };

		if (catalog_set_is_opened(entry.set))
			continue;
		assess(&entry, socket, scope, targets);
		ranking->entries[ranking->count++] = entry;
	}
	qsort(ranking->entries, ranking->count, sizeof(*ranking->entries), compare_entries);
	return 0;
}

const struct catalog_set *ranking_best_recorded(const struct catalog *catalog, uint64_t time_usec)
{
	const struct catalog_set *best = NULL;
	size_t best_score = 0;

	for (size_t i = 0; i < catalog->n_sets + catalog->n_past_sets; i++) {
		const struct catalog_set *set = &catalog->sets[i];
		bool reaches = set->kept.since_usec <= time_usec &&
		               time_usec <= set->kept.until_usec + 2 * set->interval_usec;
		size_t score =
		        rank_rows(set) +
		        ARRAY_SIZE(by_order) * (2 * reaches + !catalog_set_is_unmatched(set));

		if (catalog_set_has_history(set) && !catalog_set_is_opened(set) &&
		    score > best_score) {
			best = set;
			best_score = score;
		}
	}
	return best;
}
