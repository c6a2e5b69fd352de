#include "history/store/summaries.h"

#include <sys/param.h>
#include <syslog.h>

#include "history/block/format.h"
#include "set/merge.h"

/* A step ends with the summary in which it has merged this many values. */
#define STEP_VALUES 200000

/* About the most columns that a block gets: 9,000 rows of 5 events. */
#define MOST_COLUMNS (BLOCK_COLUMN_LIMIT / 8)

/* How many whole summaries are made at a time. */
static const uint64_t batch_sizes[TIER_COUNT] = { [TIER_MINUTES] = 5, [TIER_HOURS] = 1 };

/* The making of one block. */
struct job {
	struct run *run;
	enum tier tier;
	/* The last summary is made too, though it may not be whole. */
	bool to_the_end;
	/* It may stop once this tick is summarised. */
	uint64_t enough_seq;
	bool urgent;

	struct merge *merge;
	struct block_writer *writer;
	uint64_t open_summary;
	uint64_t n_values;
	bool done;

	/* What the block may take, what it does, and what the merge's gone rows will. */
	uint64_t most_columns, n_columns, n_gone_columns;
	/* The last tick that went to the writer, whether or not that took it. */
	uint64_t last_seq;

	struct record record;
	struct buffer block;
	bool full;
};

static void job_clear(struct job *job)
{
	merge_free(job->merge);
	block_writer_free(job->writer);
	buffer_clear(&job->block);
}

static uint64_t summary_number(enum tier tier, uint64_t time_usec)
{
	return (time_usec - 1) / MAX(tier_usec(tier), 1);
}

/* The last tick that needs no more summarising into that tier. */
static uint64_t summarised_seq(const struct run *run, enum tier tier)
{
	uint64_t seq = run->summarised_seqs[tier];

	for (enum tier higher = tier; higher < TIER_COUNT; higher++)
		seq = MAX(seq, run->ranges[higher].last_seq);
	return seq;
}

static bool has_work(const struct run *run, enum tier tier)
{
	return run->ranges[tier - 1].last_seq > summarised_seq(run, tier);
}

static bool is_due(const struct run *run, enum tier tier)
{
	const struct sample_range *source = &run->ranges[tier - 1];
	uint64_t open = MAX(run->open_summaries[tier], source->since_usec / tier_usec(tier));

	if (run->ranges[tier].n_samples > 0)
		open = MAX(open, summary_number(tier, run->ranges[tier].until_usec) + 1);
	return summary_number(tier, source->until_usec) >= open + batch_sizes[tier];
}

/* What its rows would take in a block of summaries: all of them, or those that have gone. */
static uint64_t count_columns(const struct sample *sample, bool only_gone)
{
	const struct layout *layout = sample->layout;
	const struct block_head head = { TIER_MINUTES, sample->layout };
	const struct sample_changes *changed = only_gone ? sample->changed : NULL;
	uint64_t count = 0;

	for (size_t r = 0; r < sample_n_listed(sample, changed); r++) {
		const struct sample_row *row = &sample->rows[sample_listed_index(changed, r)];

		if (only_gone && !row->gone)
			continue;
		count += block_row_memory(&head);
		for (size_t i = 0; layout->has_breakdowns && i < layout->n_events; i++) {
			const struct breakdown *breakdown = row->values[i].breakdown;

			if (breakdown)
				count += (breakdown->n_parts + breakdown->n_buckets) *
				         BLOCK_SUBTOTAL_MEMORY;
		}
	}
	return count;
}

static int close_summary(struct job *job)
{
	const struct sample *summary = merge_take(job->merge);
	uint64_t n_columns;

	if (!summary)
		return 0;
	n_columns = count_columns(summary, false);
	/* After a hole, or if it is far larger than those before, it begins the next block. */
	if (!block_writer_accepts(job->writer, summary) ||
	    (job->n_columns > 0 && job->n_columns + n_columns > job->most_columns)) {
		job->done = true;
		return 0;
	}
	job->n_columns += n_columns;
	job->n_gone_columns = 0;
	job->last_seq = summary->seq;
	job->done = summary->seq >= job->enough_seq || job->n_values >= STEP_VALUES ||
	            job->n_columns + n_columns > job->most_columns;
	return block_writer_add(job->writer, job->tier, summary);
}

/* A merge keeps the rows that have gone, so brief ones can make it any size. */
static bool is_crowded(const struct job *job, const struct sample *next)
{
	return job->n_gone_columns > job->most_columns / 2 &&
	       job->n_gone_columns > count_columns(next, false);
}

static int add_sample(struct job *job, const struct sample *sample)
{
	uint64_t number = summary_number(job->tier, sample->time_usec);

	if (merge_count(job->merge) > 0 &&
	    (number != job->open_summary || !merge_accepts(job->merge, sample) ||
	     is_crowded(job, sample))) {
		int r = close_summary(job);

		job->done |= block_writer_is_full(job->writer);
		if (r < 0 || job->done)
			return r;
	}
	job->open_summary = number;
	job->n_values += 1 + sample_n_listed(sample, sample->changed) * sample->layout->n_events;
	job->n_gone_columns += count_columns(sample, true);
	return merge_add(job->merge, sample);
}

static int add_block(struct job *job, struct block_reader *reader, const struct buffer *block,
                     uint64_t seq)
{
	const struct block_head *head;
	const struct sample *sample;
	int r = block_reader_open(reader, block->data, block->size, &head);

	while (r == 0 && !job->done && (r = block_reader_next(reader, &sample)) > 0)
		r = sample->first_seq >= seq ? add_sample(job, sample) : 0;
	return r;
}

static int merge_blocks(struct folder *folder, struct job *job, struct error *error)
{
	uint64_t seq = summarised_seq(job->run, job->tier) + 1;
	AUTO(block_reader) reader = NULL;
	struct segment *segment;
	struct record record;
	int r;

	if (block_reader_new(&reader) < 0 || block_writer_new(&job->writer) < 0 ||
	    merge_new_summary(&job->merge) < 0)
		return error_no_memory(error);
	while (!job->done) {
		r = folder_read(folder, job->run->id.number, job->tier - 1, seq, 0, &record,
		                &job->block, &segment, error);
		if (r < 0)
			return r;
		if (r == 0)
			break;
		r = add_block(job, reader, &job->block, seq);
		if (r == -EBADMSG)
			segment_mark_damaged(segment);
		else if (r < 0)
			return segment_error(segment, "summarise", r, error);
		seq = record.range.last_seq + 1;
	}
	if (job->done)
		return 0;
	if (!job->to_the_end) {
		job->run->open_summaries[job->tier] = job->open_summary;
		return 0;
	}
	r = close_summary(job);
	return r < 0 ? error_set(error, r, "cannot summarise set %s: %s", job->run->set->name,
	                         strerror(-r))
	             : 0;
}

static int put_block(struct segment *segment, void *userdata)
{
	const struct job *job = userdata;

	return contents_append(&segment->contents, segment->database, &job->record, job->block.data,
	                       !job->full);
}

/* Returns 1 if it made a block. */
static int make_block(struct catalog *catalog, struct job *job, struct error *error)
{
	struct run *run = job->run;
	const struct block_head *head;
	int r;

	r = merge_blocks(catalog->folder, job, error);
	if (r < 0)
		return r;
	head = block_writer_head(job->writer);
	if (!head) {
		/* The rest cannot be read. */
		if (job->to_the_end)
			run->summarised_seqs[job->tier] = run->ranges[job->tier - 1].last_seq;
		return 0;
	}
	job->record = (struct record){ 0, run->id.number, job->tier, run->clock, head->range };
	job->full = block_writer_is_full(job->writer);
	buffer_reset(&job->block);
	r = block_writer_take(job->writer, !job->full, &job->block);
	if (r < 0)
		return error_set(error, r, "cannot summarise set %s: %s", run->set->name,
		                 strerror(-r));
	job->record.size = job->block.size;
	if (job->block.size > folder_largest_record(catalog->folder))
		return -EMSGSIZE;
	r = folder_append(catalog->folder, job->tier, put_block, job, job->urgent, error);
	if (r < 0)
		return r;
	run->summarised_seqs[job->tier] = job->record.range.last_seq;
	return 1;
}

static void tell_of_hole(const struct folder *folder, struct run *run, const char *advice)
{
	if (!TAKE(run->lacks_summaries, true))
		segment_notice(&folder->owner, LOG_WARNING,
		               "summaries of set %s are too large to store, and are left out; %s",
		               run->set->name, advice);
}

/* Likewise. It passes over one that could never be stored, which would hold up all else. */
static int run_job(struct catalog *catalog, struct job *job, struct error *error)
{
	struct folder *folder = catalog->folder;
	int r;

	/* A column takes a byte or two, and a block may have to fit the reserve twice. */
	job->most_columns = MIN(folder_reserve(folder) / 6, MOST_COLUMNS);
	r = make_block(catalog, job, error);
	if (r == -EMSGSIZE || (r == -EDQUOT && job->urgent && folder->wanted_bytes > 0))
		tell_of_hole(folder, job->run, "raise store-max, or lower max-rows");
	else if (r == -E2BIG)
		tell_of_hole(folder, job->run, "lower max-rows");
	if (r != -E2BIG && r != -EMSGSIZE)
		return r;
	job->run->summarised_seqs[job->tier] = job->last_seq;
	return 1;
}

int summaries_step(struct catalog *catalog, int64_t now_usec, struct error *error)
{
	for (struct run *run = catalog->runs; run; run = run->hh.next) {
		for (enum tier tier = TIER_MINUTES; tier < TIER_COUNT; tier++) {
			AUTO_CLEAR(job)
			job = { .run = run, .tier = tier, .enough_seq = UINT64_MAX };
			int r;

			if (!has_work(run, tier))
				continue;
			job.to_the_end = catalog_run_has_ended(catalog, run, now_usec);
			r = job.to_the_end || is_due(run, tier) ? run_job(catalog, &job, error) : 0;
			if (r != 0)
				return r;
		}
	}
	return 0;
}

int summaries_cover(struct catalog *catalog, const struct segment *segment, struct error *error)
{
	enum tier tier = segment->type + 1;

	if (tier >= TIER_COUNT)
		return 0;
	for (const struct extent *e = segment->contents.extents; e; e = e->hh.next) {
		struct run *run = e->id.kind == segment->type ? catalog_run_of(catalog, e) : NULL;
		int r = 1;

		while (run && r > 0 && summarised_seq(run, tier) < e->range.last_seq) {
			AUTO_CLEAR(job)
			job = { .run = run,
				.tier = tier,
				.to_the_end = true,
				.enough_seq = e->range.last_seq,
				.urgent = true };

			r = run_job(catalog, &job, error);
		}
		if (r < 0)
			return r;
	}
	return 0;
}
