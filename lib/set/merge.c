#include "set/merge.h"

#include <math.h>
#include <sys/param.h>

#include "base/array.h"
#include "set/merge_breakdowns.h"
#include "set/merge_summaries.h"

/*
 * Gone rows are kept, so a long span over churning tasks has no natural bound. This many values may
 * join those of the first sample, which is more than one message can carry.
 */
#define EXTRA_VALUE_LIMIT (1 << 19)

/* What is kept beside each value of the sum. */
struct weight {
	/*
	 * Time in which the event was meant to count, and how much of it was measured: in whole
	 * intervals, and in shares of one. Apart, the first adds up exactly in any order.
	 */
	double wanted_usec;
	double whole_usec, shared_usec;
	bool inexact;
};

/* A string that may change or be NULL. Its bytes are used again if the new one fits. */
struct text {
	size_t offset;
	size_t room;
	bool present;
};

/* Strings are offsets into `strings`, which moves as it grows. */
struct row_text {
	size_t key;
	struct text name;
	struct text labels[LABEL_COUNT];
};

/* A row that is idle is not touched, and gets the time that has passed when it next is. */
struct row_progress {
	/* The merge's `count` and `idle_usec` as of the last sample that was added to the row. */
	uint64_t count;
	uint64_t idle_usec;
};

struct merge {
	struct sample sum;
	uint64_t count;

	size_t row_limit;
	/* Rows past the limit: those that have gone, and those of the last sample. */
	size_t n_refused_gone;
	size_t n_refused_live;

	/*
	 * The length of the ticks of which only the changed rows were added, and the reasons of
	 * their other rows. Those rows were all in the last sample that was added whole, or a later
	 * one.
	 */
	uint64_t idle_usec;
	uint8_t *idle_reasons;
	size_t idle_reasons_capacity;
	uint64_t whole_count;
	bool has_idle_time, last_was_tick;

	size_t rows_capacity;
	struct row_progress *progress;
	size_t progress_capacity;
	struct row_text *texts;
	size_t texts_capacity;
	struct value *values;
	size_t values_capacity;
	struct weight *weights;
	size_t weights_capacity;
	double *metrics;
	size_t metrics_capacity;
	struct buffer strings;
	struct merge_breakdowns breakdowns;
	bool summarizes;
	struct merge_summaries summaries;

	/*
	 * Open addressing by serial, holding a row's index + 1. uthash would allocate in each span.
	 */
	uint32_t *slots;
	size_t n_slots;
};

int merge_new(struct merge **ret)
{
	struct merge *merge = calloc(1, sizeof(*merge));

	if (!merge)
		return -ENOMEM;
	*ret = merge;
	return 0;
}

int merge_new_summary(struct merge **ret)
{
	int r = merge_new(ret);

	if (r == 0)
		(*ret)->summarizes = true;
	return r;
}

void merge_free(struct merge *merge)
{
	if (!merge)
		return;
	layout_unref(merge->sum.layout);
	buffer_clear(&merge->strings);
	merge_breakdowns_clear(&merge->breakdowns);
	merge_summaries_clear(&merge->summaries);
	free(merge->sum.rows);
	free(merge->idle_reasons);
	free(merge->progress);
	free(merge->texts);
	free(merge->values);
	free(merge->weights);
	free(merge->metrics);
	free(merge->slots);
	free(merge);
}

HOT uint64_t merge_count(const struct merge *merge)
{
	return merge->count;
}

static bool continues(const struct merge *merge, const struct sample *sample)
{
	if (merge->count == 0)
		return true;
	if (merge->summarizes)
		return sample_follows(sample, &merge->sum);
	return sample->first_seq == merge->sum.seq + 1 &&
	       layout_equal(sample->layout, merge->sum.layout);
}

static bool lacks_its_rows(const struct sample *sample)
{
	return sample_n_entries(sample) == 0 && sample->omitted_rows > 0;
}

bool merge_accepts(const struct merge *merge, const struct sample *sample)
{
	return continues(merge, sample) &&
	       (merge->count == 0 || lacks_its_rows(sample) == lacks_its_rows(&merge->sum));
}

static uint32_t *find_slot(const struct merge *merge, uint64_t serial)
{
	size_t place = (size_t)(serial * UINT64_C(0x9e3779b97f4a7c15) >> 32);

	for (;; place++) {
		uint32_t *slot = &merge->slots[place & (merge->n_slots - 1)];

		if (*slot == 0 || merge->sum.rows[*slot - 1].serial == serial)
			return slot;
	}
}

static int reserve_rows(struct merge *merge, size_t n_rows)
{
	const struct layout *layout = merge->sum.layout;
	size_t n_slots = MAX(merge->n_slots, 16);
	uint32_t *slots;

	if (ARRAY_RESERVE(merge->sum.rows, merge->rows_capacity, n_rows) < 0 ||
	    ARRAY_RESERVE(merge->progress, merge->progress_capacity, n_rows) < 0 ||
	    ARRAY_RESERVE(merge->texts, merge->texts_capacity, n_rows) < 0 ||
	    ARRAY_RESERVE(merge->values, merge->values_capacity, n_rows * layout->n_events + 1) <
	            0 ||
	    ARRAY_RESERVE(merge->weights, merge->weights_capacity, merge->values_capacity) < 0 ||
	    ARRAY_RESERVE(merge->metrics, merge->metrics_capacity, n_rows * layout->n_metrics + 1) <
	            0)
		return -ENOMEM;

	while (n_slots < 2 * n_rows)
		n_slots *= 2;
	if (n_slots == merge->n_slots)
		return 0;
	slots = calloc(n_slots, sizeof(*slots));
	if (!slots)
		return -ENOMEM;
	free(merge->slots);
	merge->slots = slots;
	merge->n_slots = n_slots;
	for (size_t i = 0; i < merge->sum.n_rows; i++)
		*find_slot(merge, merge->sum.rows[i].serial) = (uint32_t)i + 1;
	return 0;
}

static size_t add_string(struct merge *merge, const char *string)
{
	size_t offset = merge->strings.size;

	buffer_add(&merge->strings, string, strlen(string) + 1);
	return offset;
}

static int start_row(struct merge *merge, const struct sample_row *row)
{
	size_t index = merge->sum.n_rows, n_events = merge->sum.layout->n_events;
	int r = reserve_rows(merge, index + 1);

	if (r == 0 && merge->summarizes)
		r = merge_summaries_start_row(&merge->summaries, merge->sum.layout, index);
	if (r < 0)
		return r;
	merge->sum.rows[merge->sum.n_rows++] = (struct sample_row){ .serial = row->serial };
	merge->texts[index] = (struct row_text){ .key = add_string(merge, row->key) };
	merge->progress[index] = (struct row_progress){ .idle_usec = merge->idle_usec };
	*find_slot(merge, row->serial) = (uint32_t)index + 1;
	for (size_t i = index * n_events; i < (index + 1) * n_events; i++) {
		merge->values[i] = (struct value){ .reason = REASON_PENDING };
		merge->weights[i] = (struct weight){ 0 };
	}
	return 0;
}

static void set_text(struct merge *merge, struct text *text, const char *string)
{
	size_t size;

	text->present = string;
	if (!string)
		return;
	size = strlen(string) + 1;
	if (size > text->room) {
		text->offset = add_string(merge, string);
		text->room = size;
	} else {
		memcpy(merge->strings.data + text->offset, string, size);
	}
}

static const char *get_text(const struct merge *merge, const struct text *text)
{
	return text->present ? merge->strings.data + text->offset : NULL;
}

/* The time in which the event was meant to count. */
static double wanted_usec(const struct sample *sample, const struct sample_row *row, size_t event)
{
	if (row->summary)
		return (double)row->summary->values[event].wanted_usec;
	return reason_is_intended(row->values[event].reason)
	               ? 0
	               : (double)MAX(sample->duration_usec, 1);
}

static void add_value(struct value *sum, struct weight *weight, const struct value *value,
                      double usec)
{
	if (value->has_total) {
		sum->has_total = true;
		sum->total = value->total;
		sum->estimated = value->estimated;
	}
	sum->incomplete |= value->incomplete;
	sum->estimated |= sum->incomplete;
	if (value->reason == REASON_NONE) {
		sum->reason = REASON_NONE;
		sum->delta = (sum->delta + value->delta) & TOTAL_MASK;
		weight->wanted_usec += usec;
		*(value->coverage < 1 ? &weight->shared_usec : &weight->whole_usec) +=
		        usec * value->coverage;
		weight->inexact |= value->coverage < 1;
		return;
	}
	if (sum->reason != REASON_NONE)
		sum->reason = value->reason;
	if (usec > 0) {
		weight->wanted_usec += usec;
		weight->inexact = true;
	}
}

/* Rows keep their order, so `guess` is nearly always right. Returns the index, or n_rows. */
static size_t find_row(const struct merge *merge, uint64_t serial, size_t guess)
{
	size_t n_rows = merge->sum.n_rows;

	if (n_rows == 0 || (guess < n_rows && merge->sum.rows[guess].serial == serial))
		return guess;
	return (*find_slot(merge, serial) ?: n_rows + 1) - 1;
}

static void add_idle_time(struct merge *merge, size_t index)
{
	struct row_progress *progress = &merge->progress[index];
	uint64_t usec = merge->idle_usec - TAKE(progress->idle_usec, merge->idle_usec);
	size_t n_events = merge->sum.layout->n_events;

	if (usec == 0 || merge->sum.rows[index].gone || progress->count < merge->whole_count)
		return;
	for (size_t i = 0, at = index * n_events; i < n_events; i++, at++) {
		const struct value idle = { .coverage = 1, .reason = merge->idle_reasons[i] };

		add_value(&merge->values[at], &merge->weights[at], &idle,
		          reason_is_intended(idle.reason) ? 0 : (double)usec);
	}
	if (merge->summarizes)
		merge_summaries_add_idle(&merge->summaries, merge->sum.layout, index,
		                         merge->idle_reasons, usec, merge->sum.time_usec);
}

static void add_all_idle_time(struct merge *merge)
{
	for (size_t i = 0; merge->has_idle_time && i < merge->sum.n_rows; i++)
		add_idle_time(merge, i);
	merge->has_idle_time = false;
}

/* The sample's changes, if it is enough to add those; or NULL. */
static const struct sample_changes *follow_changes(struct merge *merge, const struct sample *sample)
{
	const struct sample_changes *changed = sample_changes_since(sample, &merge->last_was_tick);
	size_t n_events = sample->layout->n_events;

	if (merge->summarizes && !merge_summaries_can_skip_idle_rows(&merge->summaries, sample))
		changed = NULL;
	if (!changed || merge->count == 0 || merge->n_refused_live > 0 ||
	    ARRAY_RESERVE(merge->idle_reasons, merge->idle_reasons_capacity, n_events) < 0) {
		add_all_idle_time(merge);
		merge->whole_count = merge->count;
		return NULL;
	}
	for (size_t i = 0; i < n_events; i++) {
		if (merge->idle_reasons[i] != changed->idle.values[i].reason)
			add_all_idle_time(merge);
		merge->idle_reasons[i] = changed->idle.values[i].reason;
	}
	merge->has_idle_time = true;
	return changed;
}

static int add_rows(struct merge *merge, const struct sample *sample)
{
	const struct sample_changes *changed = follow_changes(merge, sample);
	size_t n_entries = sample_n_listed(sample, changed);
	uint64_t idle_usec = merge->idle_usec + (changed ? MAX(sample->duration_usec, 1) : 0);
	size_t n_events = sample->layout->n_events, guess = 0;

	merge->n_refused_live = 0;
	for (size_t r = 0; r < n_entries; r++) {
		/* The remainder goes first, so that no limit refuses it. */
		size_t entry = !sample->has_remainder ? r : r == 0 ? n_entries - 1 : r - 1;
		const struct sample_row *row = &sample->rows[sample_listed_index(changed, entry)];
		size_t index = find_row(merge, row->serial, guess);

		if (index == merge->row_limit) {
			*(row->gone ? &merge->n_refused_gone : &merge->n_refused_live) += 1;
			continue;
		}
		if (index == merge->sum.n_rows && start_row(merge, row) < 0)
			return -ENOMEM;
		add_idle_time(merge, index);
		merge->progress[index] = (struct row_progress){ merge->count, idle_usec };
		merge->sum.rows[index].id = row->id;
		merge->sum.rows[index].gone = row->gone;
		set_text(merge, &merge->texts[index].name, row->name);
		for (enum label label = 0; label < LABEL_COUNT; label++)
			set_text(merge, &merge->texts[index].labels[label], row->labels[label]);
		if (merge->strings.failed)
			return -ENOMEM;
		for (size_t i = 0, at = index * n_events; i < n_events; i++, at++) {
			const struct value *value = &row->values[i];

			add_value(&merge->values[at], &merge->weights[at], value,
			          wanted_usec(sample, row, i));
			if (value->breakdown &&
			    merge_breakdowns_add(&merge->breakdowns, at, value->breakdown) < 0)
				return -ENOMEM;
		}
		if (merge->summarizes)
			merge_summaries_add(&merge->summaries, index, sample, row);
		/* The rows that are in can grow only as far as their live ones have. */
		if (merge_breakdowns_are_full(&merge->breakdowns))
			merge->row_limit = merge->sum.n_rows;
		guess = index + 1;
	}
	merge->idle_usec = idle_usec;
	return 0;
}

static void start_span(struct merge *merge, const struct sample *sample)
{
	struct layout *layout = layout_ref(sample->layout);

	layout_unref(merge->sum.layout);
	merge->sum = (struct sample){
		.layout = layout,
		.first_seq = sample->first_seq,
		.is_summary = merge->summarizes,
		.rows = merge->sum.rows,
	};
	merge->row_limit = sample_n_entries(sample) +
	                   EXTRA_VALUE_LIMIT / (layout->n_events + layout->n_metrics + 1);
	merge->n_refused_gone = 0;
	buffer_reset(&merge->strings);
	merge_breakdowns_reset(&merge->breakdowns);
	if (merge->slots)
		memset(merge->slots, 0, merge->n_slots * sizeof(*merge->slots));
}

int merge_add(struct merge *merge, const struct sample *sample)
{
	struct sample *sum = &merge->sum;
	int r = -EINVAL;

	if (merge->count == 0)
		start_span(merge, sample);
	if (continues(merge, sample))
		r = add_rows(merge, sample);
	if (r < 0) {
		merge->count = 0;
		return r;
	}
	merge->count++;
	sum->seq = sample->seq;
	sum->time_usec = sample->time_usec;
	sum->duration_usec += sample->duration_usec;
	sum->clock = sample->clock;
	sum->clock_step_usec = sample->clock_step_usec;
	sum->partial |= sample->partial;
	sum->incomplete |= sample->incomplete;
	sum->has_targets = sample->has_targets;
	sum->targets = sample->targets;
	sum->omitted_rows = MAX(sum->omitted_rows, sample->omitted_rows);
	return 0;
}

static float coverage(const struct weight *weight)
{
	if (!weight->inexact)
		return 1;
	/* Rounding must not pass an estimate off as exact. */
	return fminf(
	        (float)((weight->whole_usec + weight->shared_usec) / fmax(weight->wanted_usec, 1)),
	        nextafterf(1, 0));
}

/* It has been merged as the first row, and belongs behind the last. */
static void set_remainder_apart(struct merge *merge)
{
	struct sample *sum = &merge->sum;
	struct sample_row remainder = sum->rows[0];

	memmove(sum->rows, sum->rows + 1, --sum->n_rows * sizeof(*sum->rows));
	sum->rows[sum->n_rows] = remainder;
	sum->has_remainder = true;
	/* What the refused rows counted is nowhere. */
	for (size_t i = 0;
	     merge->n_refused_gone + merge->n_refused_live > 0 && i < sum->layout->n_events; i++)
		if (!remainder.values[i].reason)
			remainder.values[i].incomplete = remainder.values[i].estimated = true;
}

const struct sample *merge_take(struct merge *merge)
{
	struct sample *sum = &merge->sum;
	size_t n_events;

	if (merge->count == 0)
		return NULL;
	add_all_idle_time(merge);
	merge->count = 0;
	n_events = sum->layout->n_events;
	for (size_t r = 0; r < sum->n_rows; r++) {
		const struct row_text *text = &merge->texts[r];
		struct sample_row *row = &sum->rows[r];

		row->key = merge->strings.data + text->key;
		row->name = get_text(merge, &text->name);
		for (enum label label = 0; label < LABEL_COUNT; label++)
			row->labels[label] = get_text(merge, &text->labels[label]);
		row->values = merge->values + r * n_events;
		row->metrics = merge->metrics + r * sum->layout->n_metrics;
		if (merge->summarizes)
			row->summary = merge_summaries_lend(&merge->summaries, sum->layout, r);
		for (size_t i = 0, at = r * n_events; i < n_events; i++, at++) {
			row->values[i].breakdown = merge_breakdowns_lend(&merge->breakdowns, at);
			if (row->values[i].reason == REASON_NONE)
				row->values[i].coverage = coverage(&merge->weights[at]);
		}
	}
	sum->omitted_rows += merge->n_refused_gone + merge->n_refused_live;
	if (sum->n_rows > 0 && sum->rows[0].serial == REMAINDER_SERIAL)
		set_remainder_apart(merge);
	sample_compute_metrics(sum);
	return sum;
}
