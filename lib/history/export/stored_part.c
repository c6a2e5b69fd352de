/*
 * A block that lies within the range is passed on as it is. Others are cut, sample by sample.
 *
 * A summary cannot be cut. One that reaches past the range is left out if each of its ticks is
 * *settled*: given in a finer tier, known to be outside the range, or left to the ring. Otherwise
 * it is given whole, as History would give it.
 */
#include "history/export/stored_part.h"

#include <sys/param.h>

#include "base/array.h"

/* A larger block is cut up, so that its base64 fits a reply. */
#define MAX_WHOLE_BYTES (8 << 20)

struct seq_range {
	uint64_t first, last;
};

struct stored_part {
	struct export_progress *progress;

	/* The run that it is in; or else the least that may come next. */
	uint64_t run;
	bool in_run;
	struct time_range range;
	enum tier tier;
	/* For each tier of summaries, the first tick of the epoch that is still to be looked at. */
	uint64_t next_seqs[TIER_COUNT];
	struct seq_range *settled;
	size_t n_settled, settled_capacity;
	/* The store lacks a tick that the ring has, so the ring gives the rest. */
	bool handed_over;

	struct buffer bytes;
	struct block_reader *reader;
	/* The block that is being cut, or NULL; and its sample that waits for a flush, or NULL. */
	const struct block_head *head;
	const struct sample *sample;
};

static bool in_present(const struct export_progress *progress)
{
	return position_is_present(&progress->position, &progress->request.present);
}

void export_progress_skip_to(struct export_progress *progress, uint64_t seq)
{
	const struct history_present *present = &progress->request.present;
	uint64_t from = MAX(progress->position.next_seq, present->first_seq);

	if (in_present(progress) && MIN(seq, present->seq + 1) > from)
		progress->skipped += MIN(seq, present->seq + 1) - from;
	progress->position.next_seq = MAX(progress->position.next_seq, seq);
}

int stored_part_new(struct export_progress *progress, struct stored_part **ret)
{
	struct stored_part *part = calloc(1, sizeof(*part));

	if (!part)
		return -ENOMEM;
	part->progress = progress;
	*ret = part;
	return 0;
}

void stored_part_free(struct stored_part *part)
{
	if (!part)
		return;
	block_reader_free(part->reader);
	buffer_clear(&part->bytes);
	free(part->settled);
	free(part);
}

static int settle(struct stored_part *part, uint64_t first, uint64_t last)
{
	struct seq_range *newest = part->n_settled ? &part->settled[part->n_settled - 1] : NULL;

	if (newest && first >= newest->first && (first == 0 || first - 1 <= newest->last)) {
		newest->last = MAX(newest->last, last);
		return 0;
	}
	if (ARRAY_RESERVE(part->settled, part->settled_capacity, part->n_settled + 1) < 0)
		return -ENOMEM;
	part->settled[part->n_settled++] = (struct seq_range){ first, last };
	return 0;
}

static bool is_settled(const struct stored_part *part, uint64_t first, uint64_t last)
{
	for (size_t i = 0; i < part->n_settled;) {
		const struct seq_range *range = &part->settled[i++];

		if (first < range->first || first > range->last)
			continue;
		if (last <= range->last)
			return true;
		first = range->last + 1;
		i = 0;
	}
	return false;
}

static uint64_t *next_seq(struct stored_part *part)
{
	return part->tier == TIER_TICKS ? &part->progress->position.next_seq
	                                : &part->next_seqs[part->tier];
}

/* The first tick that the ring would give, if the store gave no more. */
static uint64_t ring_seq(const struct stored_part *part)
{
	const struct history_position *position = &part->progress->position;

	return in_present(part->progress) ? MAX(position->next_seq, position->ring_seq)
	                                  : UINT64_MAX;
}

/* The first tick that this tier should not give. */
static uint64_t end_seq(const struct stored_part *part)
{
	uint64_t after_call = part->progress->request.present.seq + 1;

	if (!in_present(part->progress))
		return UINT64_MAX;
	return part->tier == TIER_TICKS ? after_call : MIN(after_call, ring_seq(part));
}

static void enter_epoch(struct stored_part *part, const char *epoch)
{
	if (strcmp(part->progress->position.epoch, epoch) != 0)
		memset(part->next_seqs, 0, sizeof(part->next_seqs));
	position_enter(&part->progress->position, epoch);
}

/* The ring knows where the range begins, even if this run has no ticks there. */
static void place_by_ring(struct stored_part *part, struct sample_range run)
{
	const struct history_present *present = &part->progress->request.present;

	if (in_present(part->progress) && present->oldest_seq < present->first_seq &&
	    run.last_seq >= present->oldest_seq)
		export_progress_skip_to(part->progress, present->first_seq);
}

/* The next one that has something in the range. Returns 0 if there is none. */
static int enter_run(struct stored_part *part, struct history_store *store)
{
	struct export_progress *progress = part->progress;
	const struct history_request *request = &progress->request;
	const struct stored_set *set = history_store_find_set(store, request->set);
	AUTO_FREE int64_t *steps = set ? history_clock_steps(set, &request->present) : NULL;

	if (set && !steps)
		return -ENOMEM;
	for (size_t i = 0; set && !part->handed_over && i < set->n_runs; i++) {
		const struct history_run *run = &set->runs[i];
		struct sample_range all = history_run_range(run);
		bool same_epoch = strcmp(run->layout->epoch, progress->position.epoch) == 0;

		part->range = request_range(request, steps[i]);
		if (run->id < part->run || all.n_samples == 0 ||
		    (same_epoch ? all.last_seq < progress->position.next_seq
		                : in_present(progress)) ||
		    MAX(all.since_usec, part->range.since_usec) >
		            MIN(all.until_usec, part->range.until_usec))
			continue;
		enter_epoch(part, run->layout->epoch);
		if (all.first_seq > ring_seq(part))
			break;
		export_output_enter(&progress->output, run->layout, run->clock);
		part->run = run->id;
		part->in_run = true;
		part->tier = TIER_TICKS;
		part->n_settled = 0;
		place_by_ring(part, all);
		return settle(part, 0, MAX(progress->position.next_seq, 1) - 1) ?: 1;
	}
	part->run = 0;
	part->handed_over = false;
	block_reader_free(TAKE_PTR(part->reader));
	buffer_clear(&part->bytes);
	return 0;
}

static int leave_tier(struct stored_part *part, struct buffer *out)
{
	struct export_output *output = &part->progress->output;

	part->head = NULL;
	part->sample = NULL;
	if (++part->tier == TIER_COUNT) {
		part->in_run = false;
		part->run++;
	}
	if (end_seq(part) < UINT64_MAX && settle(part, end_seq(part), UINT64_MAX) < 0)
		return -ENOMEM;
	return export_output_is_empty(output) ? 0 : export_output_flush(output, out);
}

/* Moves past some consecutive samples, given or not. */
static int pass(struct stored_part *part, struct sample_range done)
{
	if (part->tier == TIER_TICKS)
		export_progress_skip_to(part->progress, done.first_seq);
	*next_seq(part) = done.last_seq + 1;
	return settle(part, done.since_usec <= part->range.since_usec ? 0 : done.first_seq,
	              done.until_usec >= part->range.until_usec ? UINT64_MAX : done.last_seq);
}

static bool may_copy(struct stored_part *part, const struct sample_range *block)
{
	return block->since_usec >= part->range.since_usec &&
	       block->until_usec <= part->range.until_usec && block->first_seq >= *next_seq(part) &&
	       block->last_seq < end_seq(part) && part->bytes.size <= MAX_WHOLE_BYTES;
}

/* The store has passed over some ticks. If it has the last of them, they ended before the range. */
static int settle_before(struct stored_part *part, struct history_store *store, uint64_t seq,
                         struct error *error)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	int r = history_store_read(store, part->progress->request.set, part->run, part->tier, seq,
	                           0, &bytes, error);

	if (r <= 0 || (bytes.size == part->bytes.size &&
	               memcmp(bytes.data, part->bytes.data, bytes.size) == 0))
		return MIN(r, 0);
	return settle(part, 0, seq);
}

static int take_block(struct stored_part *part, struct history_store *store, struct buffer *out,
                      struct error *error)
{
	struct export_output *output = &part->progress->output;
	const struct block_head *head;
	int r;

	if (!export_output_is_empty(output))
		return export_output_flush(output, out);
	buffer_reset(&part->bytes);
	r = history_store_read(store, part->progress->request.set, part->run, part->tier,
	                       *next_seq(part), part->range.since_usec, &part->bytes, error);
	if (r <= 0)
		return r ?: leave_tier(part, out);
	if (!part->reader && block_reader_new(&part->reader) < 0)
		return -ENOMEM;
	r = block_reader_open(part->reader, part->bytes.data, part->bytes.size, &head);
	if (r < 0)
		return r;
	if (head->tier != part->tier || head->range.last_seq < *next_seq(part))
		return -EBADMSG;
	if (head->range.first_seq > MAX(*next_seq(part), 1))
		r = settle_before(part, store, head->range.first_seq - 1, error);
	if (r < 0)
		return r;
	if (part->tier == TIER_TICKS && head->range.first_seq > ring_seq(part)) {
		part->handed_over = true;
		return leave_tier(part, out);
	}
	if (!may_copy(part, &head->range)) {
		part->head = head;
		return 0;
	}
	export_output_block(output, &part->bytes, out);
	return pass(part, head->range);
}

/* None of the sample's ticks ended before this. */
static uint64_t earliest_end(enum tier tier, const struct sample *sample)
{
	uint64_t length = tier_usec(tier);

	if (tier == TIER_TICKS)
		return sample->time_usec;
	return MAX(step_number(sample->time_usec, length) * length, sample_since_usec(sample)) + 1;
}

/* It does not begin after the range. */
static bool is_wanted(const struct stored_part *part, const struct sample *sample)
{
	if (sample->time_usec < part->range.since_usec)
		return false;
	if (earliest_end(part->tier, sample) >= part->range.since_usec &&
	    sample->time_usec <= part->range.until_usec && sample->seq < end_seq(part))
		return true;
	return !is_settled(part, sample->first_seq, sample->seq);
}

static int take_sample(struct stored_part *part, struct buffer *out)
{
	struct export_output *output = &part->progress->output;
	const struct sample *sample = TAKE_PTR(part->sample);
	int r = sample ? 1 : block_reader_next(part->reader, &sample);

	if (r <= 0) {
		*next_seq(part) = MAX(*next_seq(part), part->head->range.last_seq + 1);
		part->head = NULL;
		return r;
	}
	if (sample->first_seq < *next_seq(part))
		return 0;
	if (sample->first_seq >= end_seq(part))
		return leave_tier(part, out);
	if (earliest_end(part->tier, sample) > part->range.until_usec) {
		bool spans_range = sample_since_usec(sample) <= part->range.since_usec;

		return settle(part, spans_range ? 0 : sample->first_seq, UINT64_MAX)
		               ?: leave_tier(part, out);
	}
	if (is_wanted(part, sample)) {
		if (!export_output_accepts(output, part->tier, sample)) {
			part->sample = sample;
			return export_output_flush(output, out);
		}
		r = export_output_add(output, part->tier, sample);
		if (r < 0)
			return r;
	}
	return pass(part, (struct sample_range){ 1, sample->first_seq, sample->seq,
	                                         sample_since_usec(sample), sample->time_usec });
}

int stored_part_next(struct stored_part *part, struct history_store *store, struct buffer *out,
                     struct error *error)
{
	struct export_output *output = &part->progress->output;

	if (part->in_run)
		return (part->head ? take_sample(part, out) : take_block(part, store, out, error))
		               ?: 1;
	/* They are from the ring. */
	if (!export_output_is_empty(output))
		return export_output_flush(output, out) ?: 1;
	return enter_run(part, store);
}
