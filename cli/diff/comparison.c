#include "diff/comparison.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "engine/label.h"
#include "view/title.h"

/* A cgroup keeps its subject, even if its container's name is learnt late. */
struct alias {
	struct subject *subject;
	UT_hash_handle hh;
	char key[];
};

/* One sample on its way in. */
struct intake {
	struct comparison *comparison;
	enum side side;
	const struct catalog_set *set;
	const struct counterd_sample *sample;
	bool whole;
	size_t step;
	/* The quantities that the set has now. */
	size_t *indices;
	size_t n_indices;
	size_t capacity;
};

static void intake_clear(struct intake *intake)
{
	free(intake->indices);
}

static void subject_free(struct subject *subject)
{
	for (size_t i = 0; i < subject->n_cells; i++)
		free(subject->cells[i]);
	free(subject->cells);
	free(subject->identity);
	free(subject->title);
	free(subject->key);
	free(subject);
}

void comparison_clear(struct comparison *comparison)
{
	struct subject *subject = comparison->subjects;
	struct alias *alias = comparison->aliases;

	HASH_CLEAR(hh, comparison->subjects);
	HASH_CLEAR(hh, comparison->aliases);
	while (subject)
		subject_free(TAKE(subject, subject->hh.next));
	while (alias)
		free(TAKE(alias, alias->hh.next));
	for (size_t i = 0; i < comparison->n_quantities; i++)
		free(comparison->quantities[i].name);
	free(comparison->quantities);
}

uint64_t comparison_time(const struct comparison *comparison, const struct counterd_sample *sample)
{
	int64_t step = comparison->as_recorded ? 0 : counterd_sample_clock_step_usec(sample);

	return counterd_sample_time_usec(sample) + (uint64_t)step;
}

static int use_quantity(struct intake *intake, enum quantity_kind kind, const char *name,
                        enum quantile quantile, struct unit unit)
{
	struct comparison *comparison = intake->comparison;
	struct quantity *quantity;
	size_t i;

	if (!globs_select(comparison->names, name) || (intake->whole && kind == QUANTITY_RATE))
		return 0;
	for (i = 0; i < comparison->n_quantities; i++) {
		quantity = &comparison->quantities[i];
		if (quantity->kind == kind && quantity->quantile == quantile &&
		    strcmp(quantity->name, name) == 0 &&
		    strcmp(quantity->unit.name.text, unit.name.text) == 0)
			break;
	}
	if (ARRAY_RESERVE(comparison->quantities, comparison->quantity_capacity, i + 1) < 0 ||
	    ARRAY_RESERVE(intake->indices, intake->capacity, intake->n_indices + 1) < 0)
		return -ENOMEM;
	quantity = &comparison->quantities[i];
	if (i == comparison->n_quantities) {
		*quantity = (struct quantity){ kind, strdup(name), quantile };
		if (!quantity->name)
			return -ENOMEM;
		comparison->n_quantities++;
	}
	quantity->unit = unit;
	if (!intake->whole)
		quantity->step_usec[intake->side][intake->step] +=
		        counterd_sample_duration_usec(intake->sample);
	intake->indices[intake->n_indices++] = i;
	return 0;
}

static int use_quantities(struct intake *intake)
{
	const struct catalog_set *set = intake->set;
	const char *metric;
	int r = 0;

	for (size_t i = 0; r == 0 && i < set->n_events; i++) {
		const struct catalog_event *event = &set->events[i];
		struct unit unit = unit_of_event(event);

		r = use_quantity(intake, QUANTITY_RATE, event->name, 0, unit);
		for (enum quantile q = 0; r == 0 && event->histogram && q < QUANTILE_MAX; q++)
			r = use_quantity(intake, QUANTITY_QUANTILE, event->name, q, unit);
	}
	for (size_t i = 0; r == 0 && (metric = catalog_metric(set, i)); i++)
		r = use_quantity(intake, QUANTITY_METRIC, metric, 0, unit_of_metric(set, metric));
	return r;
}

static struct subject *get_subject(struct comparison *comparison, char kind, const char *name)
{
	AUTO_FREE char *identity = NULL;
	struct subject *subject;

	if (asprintf(&identity, "%c%s", kind, name) < 0) {
		identity = NULL;
		return NULL;
	}
	HASH_FIND_STR(comparison->subjects, identity, subject);
	if (subject)
		return subject;
	subject = calloc(1, sizeof(*subject));
	if (!subject)
		return NULL;
	subject->identity = TAKE_PTR(identity);
	HASH_ADD_KEYPTR(hh, comparison->subjects, subject->identity, strlen(subject->identity),
	                subject);
	if (HASH_ADDED(subject))
		return subject;
	subject_free(subject);
	return NULL;
}

static struct subject *get_by_key(struct comparison *comparison, const struct counterd_row *row,
                                  const char *title)
{
	const char *key = counterd_row_key(row);
	struct subject *subject;
	struct alias *alias;

	HASH_FIND_STR(comparison->aliases, key, alias);
	if (alias)
		return alias->subject;
	subject = counterd_row_label(row, label_name(LABEL_CONTAINER))
	                  ? get_subject(comparison, 'c', title)
	                  : get_subject(comparison, 'k', key);
	alias = subject ? calloc(1, sizeof(*alias) + strlen(key) + 1) : NULL;
	if (!alias)
		return NULL;
	alias->subject = subject;
	memcpy(alias->key, key, strlen(key));
	HASH_ADD_STR(comparison->aliases, key, alias);
	if (HASH_ADDED(alias))
		return subject;
	free(alias);
	return NULL;
}

static int set_text(char **text, const char *value)
{
	if (!*text || strcmp(*text, value) != 0)
		free(TAKE(*text, strdup(value)));
	return *text ? 0 : -ENOMEM;
}

/* Gives NULL for a row that was not asked for. */
static int find_subject(struct intake *intake, const struct counterd_row *row, struct subject **ret)
{
	bool is_remainder = row == counterd_sample_remainder(intake->sample);
	const char *key = counterd_row_key(row), *name = counterd_row_name(row);
	struct comparison *comparison = intake->comparison;
	AUTO_CLEAR(buffer) title = { 0 };

	*ret = NULL;
	if (is_remainder)
		buffer_add_string(&title, READING_REMAINDER);
	else
		title_add(&title, intake->set->by, row);
	if (!buffer_string(&title))
		return -ENOMEM;
	if (!globs_select_row(comparison->rows, title.data, key))
		return 0;
	*ret = is_remainder ? get_subject(comparison, 'r', "")
	       : name       ? get_subject(comparison, 't', name)
	                    : get_by_key(comparison, row, title.data);
	if (!*ret)
		return -ENOMEM;
	(*ret)->is_task = name;
	(*ret)->seen[intake->side] = true;
	return set_text(&(*ret)->title, name ?: title.data) ?: set_text(&(*ret)->key, key);
}

static int get_cell(struct intake *intake, struct subject *subject, size_t index,
                    struct cell_side **ret)
{
	if (ARRAY_RESERVE(subject->cells, subject->n_cells, index + 1) < 0)
		return -ENOMEM;
	if (!subject->cells[index]) {
		if (++intake->comparison->n_cells > COMPARISON_CELLS_MAX)
			return -E2BIG;
		subject->cells[index] = calloc(SIDE_COUNT, sizeof(struct cell_side));
		if (!subject->cells[index])
			return -ENOMEM;
	}
	*ret = &subject->cells[index][intake->side];
	return 0;
}

static int read_quantile(const struct counterd_row *row, const struct quantity *quantity,
                         struct reading *reading)
{
	AUTO_CLEAR(breakdown) buckets = { 0 };
	struct distribution distribution;

	if (subtotals_add(&buckets, row, quantity->name) < 0)
		return -ENOMEM;
	distribution = distribution_of(&buckets, SUBTOTAL_DELTA);
	reading->value = (double)distribution.bounds[quantity->quantile] * quantity->unit.scale;
	if (distribution.count == 0)
		reading->reason = "-";
	return 0;
}

static int add_value(const struct intake *intake, const struct counterd_row *row,
                     const struct quantity *quantity, struct cell_side *cell)
{
	struct tally *tally = intake->whole ? &cell->whole : &cell->steps[intake->step];
	uint64_t since = counterd_row_since_usec(row), until = counterd_row_until_usec(row);
	uint64_t lived = until - MIN(since, until), measured = lived;
	struct reading reading =
	        (quantity->kind == QUANTITY_METRIC ? reading_of_metric : reading_of_event)(
	                intake->sample, row, quantity->name, &quantity->unit);

	if (quantity->kind == QUANTITY_QUANTILE && read_quantile(row, quantity, &reading) < 0)
		return -ENOMEM;
	if (reading.reason) {
		measured = 0;
	} else if (quantity->kind == QUANTITY_RATE) {
		measured = counterd_row_counted_usec(row, quantity->name);
		/* The two are from different clocks. */
		if (lived < measured + intake->set->interval_usec / 2)
			lived = measured;
		tally->sum += (double)reading.delta * quantity->unit.scale;
	} else {
		tally->sum += reading.value * (float)((double)measured / USEC_PER_SEC);
		cell->n_wholes += intake->whole;
	}
	tally->lived_seconds += (float)((double)lived / USEC_PER_SEC);
	tally->measured_seconds += (float)((double)measured / USEC_PER_SEC);
	cell->estimated |= !reading.reason && reading.estimated;
	return 0;
}

static int add_row(struct intake *intake, const struct counterd_row *row)
{
	struct subject *subject;
	int r = find_subject(intake, row, &subject);

	for (size_t i = 0; r == 0 && subject && i < intake->n_indices; i++) {
		size_t index = intake->indices[i];
		struct cell_side *cell;

		r = get_cell(intake, subject, index, &cell);
		if (r == 0)
			r = add_value(intake, row, &intake->comparison->quantities[index], cell);
	}
	return r;
}

static int add_sample(struct intake *intake)
{
	const struct counterd_row *row;
	int r = use_quantities(intake);

	for (size_t i = 0; r == 0 && (row = reading_row_or_remainder(intake->sample, i)); i++)
		r = add_row(intake, row);
	return r;
}

int comparison_add_step(struct comparison *comparison, enum side side,
                        const struct catalog_set *set, const struct counterd_sample *sample)
{
	AUTO_CLEAR(intake) intake = { comparison, side, set, sample };
	struct window *window = &comparison->windows[side];
	uint64_t duration = counterd_sample_duration_usec(sample);
	uint64_t time = comparison_time(comparison, sample);
	uint64_t since = time - MIN(time, duration), shown = counterd_sample_time_usec(sample);

	/* The piece at an edge, or before a restart, is too short to be a step of its own. */
	if (window->n_steps == 0 ||
	    (window->n_steps < COMPARISON_STEPS_MAX &&
	     2 * window->step_usec[window->n_steps - 1] >= comparison->step_usec))
		window->n_steps++;
	intake.step = window->n_steps - 1;
	window->step_usec[intake.step] += duration;
	if (window->sampled_usec == 0 || since < window->since_usec) {
		window->since_usec = since;
		window->shown_since_usec = shown - MIN(shown, duration);
	}
	if (time >= window->until_usec) {
		window->until_usec = time;
		window->shown_until_usec = shown;
	}
	window->sampled_usec += duration;
	window->lacks_rows |=
	        counterd_sample_incomplete(sample) || counterd_sample_omitted_rows(sample) > 0;
	return add_sample(&intake);
}

bool comparison_needs_whole(const struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->n_quantities; i++)
		if (comparison->quantities[i].kind != QUANTITY_RATE)
			return true;
	return false;
}

int comparison_add_whole(struct comparison *comparison, enum side side,
                         const struct catalog_set *set, const struct counterd_sample *sample)
{
	AUTO_CLEAR(intake) intake = { comparison, side, set, sample, .whole = true };

	return add_sample(&intake);
}
