#include "stat/order.h"

#include <math.h>

#include "base/array.h"
#include "base/suggest.h"
#include "output/output.h"
#include "stat/sublines.h"
#include "view/distribution.h"

#define N_KEYS 6

/* Lines are compared by their texts, and then by their keys. */
struct place {
	const struct stat_row *row;
	size_t cell;
	double keys[N_KEYS];
	/* NULL unless they are sorted by name. */
	const char *texts[3];
};

struct places {
	struct place *places;
	size_t count;
	size_t capacity;
};

static void places_clear(struct places *places)
{
	free(places->places);
}

static bool sorts_by(const struct stat_request *request, const char *word)
{
	return request->sort && strcmp(request->sort, word) == 0;
}

/* NULL for a cell that has no line. */
static const char *name_of(const struct stat_set *set, size_t cell)
{
	size_t n_events = set->config->events.count;

	if (cell < n_events)
		return cell < set->n_events ? set->names.words[cell] : NULL;
	return set->shown[cell - n_events] ? set->config->metrics[cell - n_events].name : NULL;
}

static size_t n_cells(const struct stat_set *set)
{
	return set->config->events.count + set->config->n_metrics;
}

/* With or without a :u that was not asked for. n_cells() if there is none. */
static size_t find_cell(const struct stat_set *set, const char *name)
{
	size_t i = 0;

	while (i < n_cells(set) && strcmp(name_of(set, i) ?: "", name) != 0 &&
	       (i >= set->n_events || strcmp(set->config->events.events[i].name, name) != 0))
		i++;
	return i;
}

int stat_order_check(const struct stat_request *request, const struct stat_sets *sets)
{
	struct suggestion nearest = { .word = request->sort };

	if (!request->sort || sorts_by(request, "count") || sorts_by(request, "name"))
		return 0;
	for (const struct stat_set *set = sets->sets; set < sets->sets + sets->count; set++) {
		if (*request->sort && find_cell(set, request->sort) < n_cells(set))
			return 0;
		for (size_t i = 0; i < n_cells(set); i++)
			if (name_of(set, i))
				suggestion_offer(&nearest, name_of(set, i));
	}
	return complain(
	        EXIT_USAGE,
	        "--sort takes count, name, or an event or metric of this run, and not \"%.128s\"%s",
	        request->sort, nearest.hint);
}

/* The largest first, and last what has no value. */
static double by_amount(const struct stat_row *row, size_t cell)
{
	struct stat_line line;

	if (cell == n_cells(row->set))
		return INFINITY;
	line = stat_line_get(row, cell);
	return line.missing ? INFINITY : -line.amount;
}

/* perf keeps the CPUs and threads of an event together, but the events of any other row. */
static struct place place_line(const struct stat_request *request, const struct stat_sets *sets,
                               const struct stat_row *row, double rank, size_t cell)
{
	const struct stat_set *set = row->set;
	enum by by = set->config->by;
	bool is_event = cell < set->n_events;
	bool row_first = by != BY_CPU && by != BY_THREAD && by != BY_TOTAL;
	double set_key = (double)(set - sets->sets);
	double ordinal = (double)(is_event ? set->ordinals[cell] : 2 * EVENT_LIST_LIMIT + cell);
	double section = scope_is_cgroups(request->scope) && !sets->paired ? set_key : 0;

	if (sorts_by(request, "name"))
		return (struct place){ row,
			               cell,
			               { set_key, rank, ordinal },
			               { stat_row_cgroup(row), row->name ?: "",
			                 name_of(set, cell) } };
	if (sorts_by(request, "count"))
		return (struct place){
			row, cell, { !is_event, by_amount(row, cell), ordinal, set_key, rank }
		};
	if (request->sort)
		return (struct place){ row,
			               cell,
			               { by_amount(row, find_cell(set, request->sort)), set_key,
			                 rank, ordinal } };
	return (struct place){ row,
		               cell,
		               { section, row_first && !sets->paired ? rank : 0, ordinal,
		                 by == BY_THREAD ? by_amount(row, cell) : 0, set_key, rank } };
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;
	int order = 0;

	for (size_t i = 0; order == 0 && a->texts[0] && i < ARRAY_SIZE(a->texts); i++)
		order = strverscmp(a->texts[i], b->texts[i]);
	for (size_t i = 0; order == 0 && i < N_KEYS; i++)
		order = (a->keys[i] > b->keys[i]) - (a->keys[i] < b->keys[i]);
	return order;
}

/* As in perf, the threads of the whole machine are too many to show with their zeros. */
static bool is_hidden(const struct stat_request *request, const struct stat_row *row, size_t cell)
{
	const struct set_config *config = row->set->config;
	const struct stat_cell *value = &row->cells[cell];

	if (!name_of(row->set, cell))
		return true;
	if (!request->hide_zeros && (config->scope != SCOPE_MACHINE || config->by != BY_THREAD))
		return false;
	/* A metric of a row that did nothing has no value. */
	if (value->spread.count == 0)
		return cell >= config->events.count;
	/* A sum of 0 can have occurrences. */
	return value->spread.mean == 0 && !value->incomplete &&
	       distribution_of(&value->breakdown, SUBTOTAL_TOTAL).count == 0;
}

int stat_order_visit(const struct stat_request *request, const struct stat_sets *sets,
                     const struct stat_result *result, stat_line_fn visit, void *userdata)
{
	AUTO_CLEAR(places) all = { 0 };
	unsigned rank = 0;
	int r = 0;

	for (const struct stat_row *row = result->rows; row; row = row->hh.next, rank++)
		for (size_t cell = 0; cell < n_cells(row->set); cell++) {
			if (is_hidden(request, row, cell))
				continue;
			if (ARRAY_RESERVE(all.places, all.capacity, all.count + 1) < 0)
				return -ENOMEM;
			all.places[all.count++] = place_line(request, sets, row, rank, cell);
		}
	if (all.count > 0)
		qsort(all.places, all.count, sizeof(*all.places), compare_places);
	for (size_t i = 0; r == 0 && i < all.count; i++) {
		struct stat_line line = stat_line_get(all.places[i].row, all.places[i].cell);

		r = visit(userdata, &line) ?: stat_sublines_visit(request, &line, visit, userdata);
	}
	return r;
}
