#include "set/sample_diff.h"

#include <errno.h>
#include <math.h>

#include "base/array.h"

/* The key, the name and the labels. */
#define N_TEXTS (2 + LABEL_COUNT)

/* What a client takes from the row's last appearance when the row is left out. */
struct known_value {
	uint64_t total;
	uint8_t reason;
	bool has_total;
	bool estimated;
};

struct known_details {
	uint64_t id;
	/* A bit for each text that is not NULL. Those follow the values, each with its NUL. */
	unsigned texts_present;
	size_t texts_room;
	struct known_value values[];
};

struct known_row {
	uint64_t serial;
	bool gone;
	bool idle;
	/* NULL for a row that is new. */
	struct known_details *details;
};

static void forget_rows(struct sample_differ *differ)
{
	for (size_t i = 0; i < differ->n_rows; i++)
		free(differ->rows[i].details);
	differ->n_rows = differ->n_gone = 0;
	layout_unref(TAKE_PTR(differ->layout));
}

void sample_differ_clear(struct sample_differ *differ)
{
	forget_rows(differ);
	free(differ->rows);
	free(differ->spare);
	free(differ->diff.rows);
	free(differ->diff.removed);
	*differ = (struct sample_differ){ 0 };
}

static const char *text_at(const struct sample_row *row, size_t index)
{
	return index == 0 ? row->key : index == 1 ? row->name : row->labels[index - 2];
}

static HOT bool has_same_texts(const struct known_details *known, const struct sample_row *row,
                               size_t n_events)
{
	const char *next = (const char *)(known->values + n_events);

	for (size_t i = 0; i < N_TEXTS; i++) {
		const char *text = text_at(row, i);

		if ((text != NULL) != (known->texts_present >> i & 1) ||
		    (text && strcmp(text, next) != 0))
			return false;
		next += text ? strlen(next) + 1 : 0;
	}
	return true;
}

static int keep_texts(struct known_row *known, const struct sample_row *row, size_t n_events)
{
	struct known_details *details = known->details;
	size_t size = 0;
	char *next;

	for (size_t i = 0; i < N_TEXTS; i++)
		size += text_at(row, i) ? strlen(text_at(row, i)) + 1 : 0;
	if (!details || size > details->texts_room) {
		details = calloc(1, sizeof(*details) + n_events * sizeof(*details->values) + size);
		if (!details)
			return -ENOMEM;
		details->texts_room = size;
		free(TAKE(known->details, details));
	}
	details->texts_present = 0;
	next = (char *)(details->values + n_events);
	for (size_t i = 0; i < N_TEXTS; i++) {
		if (text_at(row, i)) {
			next = stpcpy(next, text_at(row, i)) + 1;
			details->texts_present |= 1U << i;
		}
	}
	return 0;
}

static bool any_has_delta(const struct subtotal *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (list[i].delta > 0)
			return true;
	return false;
}

/* A bucket counts occurrences, so it can have a delta while its value has none. */
static HOT bool is_idle_value(const struct value *value)
{
	const struct breakdown *breakdown = value->breakdown;

	if (value->incomplete || (!value->reason && (value->delta > 0 || value->coverage < 1)))
		return false;
	return !breakdown || (!any_has_delta(breakdown->parts, breakdown->n_parts) &&
	                      !any_has_delta(breakdown->buckets, breakdown->n_buckets));
}

/* Returns whether the row is idle, or -ENOMEM. */
static HOT int keep_row(struct known_row *known, const struct sample_row *row, size_t n_events)
{
	bool idle = known->details && has_same_texts(known->details, row, n_events);

	if (!idle && keep_texts(known, row, n_events) < 0)
		return -ENOMEM;
	idle &= TAKE(known->details->id, row->id) == row->id && !row->gone;
	known->gone = row->gone;
	for (size_t i = 0; i < n_events; i++) {
		const struct value *value = &row->values[i];
		struct known_value *last = &known->details->values[i];
		struct known_value now = { value->has_total ? value->total : 0, value->reason,
			                   value->has_total, value->has_total && value->estimated };

		idle = idle && now.total == last->total && now.reason == last->reason &&
		       now.has_total == last->has_total && now.estimated == last->estimated &&
		       is_idle_value(value);
		*last = now;
	}
	return idle;
}

/* As they are written: those that are not finite are all absent, and -0 is not 0. */
static bool is_same_metric(double a, double b)
{
	return isfinite(a) ? a == b && !signbit(a) == !signbit(b) : !isfinite(b);
}

static bool is_same_summary(const struct layout *layout, const struct row_summary *a,
                            const struct row_summary *b)
{
	if (!a || !b)
		return a == b;
	for (size_t i = 0; i < layout->n_events; i++) {
		const struct value_summary *x = &a->values[i], *y = &b->values[i];

		if (x->peak_delta > 0 || y->peak_delta > 0 || x->counted_usec != y->counted_usec ||
		    x->late_delta != y->late_delta || x->largest_time_usec != y->largest_time_usec)
			return false;
	}
	for (size_t i = 0; i < layout->n_metrics; i++) {
		const struct metric_summary *x = &a->metrics[i], *y = &b->metrics[i];

		if (!is_same_metric(x->peak, y->peak) || x->peak_time_usec != y->peak_time_usec ||
		    x->peak_estimated != y->peak_estimated)
			return false;
	}
	return a->since_usec == b->since_usec && a->until_usec == b->until_usec;
}

/* Whether two idle rows can share a template. */
static HOT bool are_alike(const struct layout *layout, const struct sample_row *a,
                          const struct sample_row *b)
{
	for (size_t i = 0; i < layout->n_events; i++)
		if (a->values[i].reason != b->values[i].reason)
			return false;
	for (size_t i = 0; i < layout->n_metrics; i++)
		if (!is_same_metric(a->metrics[i], b->metrics[i]))
			return false;
	return is_same_summary(layout, a->summary, b->summary);
}

static void remove_row(struct sample_differ *differ, size_t index)
{
	free(differ->rows[index].details);
	differ->diff.removed[differ->diff.n_removed++] = index;
}

/*
 * Gives the known rows the indexes that they have in the sample. Serials rise, except where a
 * merged sample has a row that was let in late. Such a row is then removed, and added as new.
 */
static int align_rows(struct sample_differ *differ, const struct sample *sample,
                      const struct sample_changes *changed)
{
	size_t old = 0, listed = 0;

	if (ARRAY_RESERVE(differ->spare, differ->spare_capacity, sample->n_rows) < 0 ||
	    ARRAY_RESERVE(differ->diff.removed, differ->removed_capacity, differ->n_rows) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < sample->n_rows; i++) {
		bool is_listed =
		        !changed || (listed < changed->count && changed->indexes[listed] == i);
		uint64_t serial = is_listed ? sample->rows[i].serial : 0;

		listed += is_listed;
		while (old < differ->n_rows &&
		       (differ->rows[old].gone || (!changed && differ->rows[old].serial < serial)))
			remove_row(differ, old++);
		if (old < differ->n_rows && (!is_listed || differ->rows[old].serial == serial))
			differ->spare[i] = differ->rows[old++];
		else
			differ->spare[i] = (struct known_row){ .serial = serial };
	}
	while (old < differ->n_rows)
		remove_row(differ, old++);
	differ->spare = TAKE(differ->rows, differ->spare);
	differ->spare_capacity = TAKE(differ->rows_capacity, differ->spare_capacity);
	differ->n_rows = sample->n_rows;
	return 0;
}

/* The template is that of most idle rows, if any is: Boyer and Moore's majority vote. */
static void vote(const struct layout *layout, const struct sample_row *row,
                 const struct sample_row **leader, size_t *lead)
{
	if (*lead == 0)
		*leader = row;
	if (*leader == row || are_alike(layout, *leader, row))
		++*lead;
	else
		--*lead;
}

static HOT int compare_rows(struct sample_differ *differ, const struct sample *sample,
                            const struct sample_changes *changed)
{
	size_t count = sample_n_listed(sample, changed) - sample->has_remainder, lead = 0;
	const struct layout *layout = sample->layout;
	struct sample_diff *diff = &differ->diff;
	bool has_unlisted = count < sample->n_rows;

	if (ARRAY_RESERVE(diff->rows, differ->diff_capacity, sample->n_rows) < 0)
		return -ENOMEM;
	diff->idle = has_unlisted ? &changed->idle : NULL;
	differ->n_gone = 0;
	for (size_t i = 0; i < count; i++) {
		size_t index = sample_listed_index(changed, i);
		struct known_row *known = &differ->rows[index];
		bool is_new = !known->details;
		int idle = keep_row(known, &sample->rows[index], layout->n_events);

		if (idle < 0)
			return idle;
		diff->rows[i] = (struct diff_row){ index, is_new };
		known->idle = idle;
		differ->n_gone += known->gone;
		if (idle && !has_unlisted)
			vote(layout, &sample->rows[index], &diff->idle, &lead);
	}
	diff->n_rows = 0;
	for (size_t i = 0; i < count; i++) {
		size_t index = diff->rows[i].index;

		if (!diff->idle || !differ->rows[index].idle ||
		    !are_alike(layout, diff->idle, &sample->rows[index]))
			diff->rows[diff->n_rows++] = diff->rows[i];
	}
	if (diff->n_rows == sample->n_rows)
		diff->idle = NULL;
	return 0;
}

HOT const struct sample_diff *sample_differ_next(struct sample_differ *differ,
                                                 const struct sample *sample)
{
	const struct sample_changes *changed = sample_changes_since(sample, &differ->last_was_tick);
	bool continues = differ->layout && sample->first_seq == differ->seq + 1 &&
	                 layout_equal(differ->layout, sample->layout);
	bool has_same_rows;

	if (!continues) {
		forget_rows(differ);
		differ->layout = layout_ref(sample->layout);
		changed = NULL;
	}
	has_same_rows = changed && differ->n_gone == 0 && differ->n_rows == sample->n_rows;
	differ->seq = sample->seq;
	differ->diff.n_removed = 0;
	if ((!has_same_rows && align_rows(differ, sample, changed) < 0) ||
	    compare_rows(differ, sample, changed) < 0) {
		forget_rows(differ);
		return NULL;
	}
	return continues ? &differ->diff : NULL;
}
