/*
 * Samples become records (history_record.h) in the blocks of a ring (history_ring.h). This file
 * decides where blocks end, what has expired, and where a number or a time is found.
 *
 * What is kept is always one unbroken run of numbers from one epoch.
 *
 * Times are placed on a clock of the history's own. It moves as the wall clock does from sample to
 * sample, so that a sample is found by exactly its timeUsec; but a step of the wall clock is left
 * out. So it is CLOCK_BOOTTIME but for a constant, and tells each sample's wall_clock exactly.
 */
#include "set/history.h"

#include <sys/param.h>

#include "base/clock.h"
#include "set/history_record.h"
#include "set/wall_clock.h"

/* A read unpacks a block from its start, and these bound that. */
#define BLOCK_SAMPLES 1024
#define BLOCK_BYTES (512 << 10)
/* The whole record should be a small part of its block, and a block a small part of the ring. */
#define BLOCK_GROWTH 16
#define FEWEST_BLOCKS 8
/* Samples should be stored by the time that they take one part in this many of the ring. */
#define FILLING_SHARE 4
/* Idle rows take no bytes, but they do take time to unpack. */
#define EXCERPT_SAMPLES 2048

struct history {
	struct history_ring *ring;
	bool ring_is_new;
	uint64_t keep_usec;
	/* Tells a reader that its place is in this history. */
	uint64_t instance;

	/* Records in the first block that come before `oldest` have expired. */
	struct history_place oldest;
	uint64_t newest_seq;
	uint64_t newest_clock_usec;
	uint64_t newest_time_usec;
	/* CLOCK_BOOTTIME minus the history's own clock, the samples' boot, and the present one. */
	uint64_t clock_base_usec;
	uint64_t boot;
	uint64_t present_boot;
	char epoch[EPOCH_SIZE];
	enum history_cut cut;
	/* The first sample after the last step of the wall clock, or 0. */
	uint64_t steady_seq;

	/* While the first is not 0, the samples after stored_seq are held. */
	uint64_t disk_keep_usec;
	uint64_t stored_seq;

	struct record_writer writer;
	/* The last record lacks its sample's rows. */
	bool rowless;
	/* Of the block that the writer is in. */
	size_t block_bytes;
	size_t block_samples;
	size_t block_limit;
};

struct history_reader {
	struct record_reader records;
	struct buffer bytes;
	/* The history and the block of the last record read, and the next; no instance is 0. */
	/* The clock of `next` is still that of the last. */
	uint64_t instance;
	uint64_t block;
	struct history_place next;
};

static bool peek(const struct history_ring *ring, uint64_t position, struct record_head *ret)
{
	char bytes[RECORD_HEAD_MAX];
	size_t size = MIN(sizeof(bytes), ring->head - position);

	return history_ring_read(ring, position, bytes, size) && record_peek(bytes, size, ret) &&
	       ret->size <= ring->head - position;
}

static bool is_before(struct history_place place, uint64_t seq, uint64_t clock)
{
	return place.seq < seq && place.clock_usec < clock;
}

/* Moves on within a block, to the first record that has reached either, or to the next block. */
static struct history_place walk(const struct history *history, uint64_t block,
                                 struct history_place place, uint64_t seq, uint64_t clock)
{
	const struct history_ring *ring = history->ring;
	uint64_t end = history_ring_block_end(ring, block);
	struct record_head head;
	bool readable = peek(ring, place.position, &head);

	while (readable && is_before(place, seq, clock)) {
		place.position += head.size;
		readable = place.position < end && peek(ring, place.position, &head);
		place.seq++;
		place.clock_usec += head.advance_usec;
	}
	if (readable || block + 1 == ring->end_block)
		return place;
	return history_ring_block(ring, block + 1);
}

/* The last block that starts at or before both, or else the first. */
static uint64_t find_block(const struct history_ring *ring, uint64_t seq, uint64_t clock)
{
	uint64_t low = ring->first_block, high = ring->end_block;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		struct history_place start = history_ring_block(ring, middle);

		if (start.seq <= seq && start.clock_usec <= clock)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Keeps the samples that together last keep_usec, those that are held, and always the newest. */
static void expire(struct history *history)
{
	struct history_ring *ring = history->ring;
	uint64_t newest = history->newest_clock_usec;
	uint64_t clock = newest - MIN(newest, MAX(history->keep_usec, 1) - 1);
	uint64_t seq = history->disk_keep_usec > 0 ? history->stored_seq + 1 : UINT64_MAX;
	uint64_t first_seq;

	if (history_ring_is_empty(ring))
		return;
	first_seq = MAX(history_ring_block(ring, ring->first_block).seq, history->oldest.seq);
	if (history->oldest.seq > 0 && history->oldest.seq < first_seq)
		history->cut = HISTORY_CUT_BY_SIZE;
	seq = MIN(seq, history->newest_seq);
	while (ring->first_block + 1 < ring->end_block &&
	       is_before(history_ring_block(ring, ring->first_block + 1), seq, clock))
		history_ring_drop_block(ring);
	if (history->oldest.position <= ring->tail)
		history->oldest = history_ring_block(ring, ring->first_block);
	if (is_before(history->oldest, seq, clock))
		history->oldest = walk(history, ring->first_block, history->oldest, seq, clock);
	if (ring->first_block + 1 < ring->end_block &&
	    history->oldest.position >= history_ring_block_end(ring, ring->first_block))
		history_ring_drop_block(ring);
	if (history->oldest.seq > first_seq)
		history->cut = HISTORY_CUT_BY_AGE;
}

/* How far the wall clock has been stepped from one to the other. */
static uint64_t step_between(struct wall_clock from, struct wall_clock to)
{
	if (from.boot != to.boot || wall_clock_equal(from, to))
		return 0;
	return (uint64_t)to.offset_usec - (uint64_t)from.offset_usec;
}

/* The newest sample's. Every other's is found in the same way, so none is ever rounded anew. */
static struct wall_clock newest_clock(const struct history *history)
{
	return (struct wall_clock){ history->boot, history_offset_at(history->newest_time_usec,
		                                                     history->newest_clock_usec,
		                                                     history->clock_base_usec) };
}

static uint64_t clock_advance(const struct history *history, const struct sample *sample)
{
	uint64_t advance_usec = sample->time_usec - history->newest_time_usec -
	                        step_between(newest_clock(history), sample->clock);

	/* A step too small to be noticed can still be larger than the interval. */
	return history->newest_time_usec == 0 || (int64_t)advance_usec < 0 ? sample->duration_usec
	                                                                   : advance_usec;
}

static bool block_is_full(const struct history *history)
{
	/* The ring has an entry for as many blocks as it has pages. */
	return history->block_bytes >= history->ring->page_size &&
	       (history->block_bytes >= history->block_limit ||
	        history->block_samples >= BLOCK_SAMPLES);
}

static void start_block(struct history *history, uint64_t seq, size_t whole_size)
{
	size_t limit = MIN(BLOCK_BYTES, history_ring_capacity(history->ring) / FEWEST_BLOCKS);

	history_ring_start_block(history->ring, seq, history->newest_clock_usec);
	history->block_limit = MAX(MIN(whole_size * BLOCK_GROWTH, limit), whole_size * 3 / 2);
	history->block_bytes = 0;
	history->block_samples = 0;
}

static int write_rowless(struct history *history, struct sample sample, uint64_t advance_usec,
                         bool whole, struct snapshot *ret)
{
	sample.changed = NULL;
	sample.omitted_rows += TAKE(sample.n_rows, 0);
	sample.incomplete |= TAKE(sample.has_remainder, false);
	return record_write(&history->writer, &sample, advance_usec, whole, ret);
}

int history_reserve(struct history *history, const struct layout *layout)
{
	return record_writer_reserve(&history->writer, layout);
}

int history_add(struct history *history, const struct sample *sample)
{
	struct history_ring *ring = history->ring;
	uint64_t advance_usec = clock_advance(history, sample);
	size_t capacity = history_ring_capacity(ring);
	struct snapshot record;
	bool starts_block, whole;
	int r;

	if (sample->seq != history->newest_seq + 1 ||
	    strcmp(sample->layout->epoch, history->epoch) != 0) {
		history_ring_drop_all(ring);
		history->stored_seq = sample->seq - 1;
		history->oldest.seq = history->steady_seq = 0;
		history->cut = HISTORY_UNCUT;
	}
	starts_block = history_ring_is_empty(ring) || history->writer.layout != sample->layout ||
	               block_is_full(history);
	whole = starts_block || history->rowless;
	r = record_write(&history->writer, sample, advance_usec, whole, &record);
	if (r == 0 && !whole && history->block_bytes + record.size > capacity) {
		whole = starts_block = true;
		r = record_write(&history->writer, sample, advance_usec, whole, &record);
	}
	history->rowless = r < 0;
	if (history->rowless) {
		whole = starts_block;
		r = write_rowless(history, *sample, advance_usec, whole, &record);
	}
	if (r < 0 || record.size > capacity) {
		history_ring_drop_all(ring);
		return r < 0 ? r : -EMSGSIZE;
	}

	if (step_between(newest_clock(history), sample->clock) != 0)
		history->steady_seq = sample->seq;
	history->newest_seq = sample->seq;
	history->newest_clock_usec += advance_usec;
	if (history->newest_time_usec == 0)
		history->clock_base_usec = sample->time_usec - (uint64_t)sample->clock.offset_usec -
		                           history->newest_clock_usec;
	history->newest_time_usec = sample->time_usec;
	history->boot = sample->clock.boot;
	memcpy(history->epoch, sample->layout->epoch, sizeof(history->epoch));
	if (whole)
		start_block(history, sample->seq, record.size);
	history_ring_append(ring, record.data, record.size);
	history->block_bytes += record.size;
	history->block_samples++;
	expire(history);
	return history->rowless ? -ENOMEM : 0;
}

HOT void history_save(const struct history *history, struct buffer *out)
{
	size_t section = snapshot_begin_section(out);

	snapshot_put(out, HISTORY_FORMAT);
	snapshot_put(out, history->newest_seq);
	snapshot_put(out, history->newest_clock_usec);
	snapshot_put(out, history->newest_time_usec);
	snapshot_put(out, (uint64_t)newest_clock(history).offset_usec);
	snapshot_put_string(out, history->epoch);
	history_ring_save(history->ring, out);
	SNAPSHOT_PUT(out, history->boot, history->disk_keep_usec, history->stored_seq, history->cut,
	             history->steady_seq);
	snapshot_end_section(out, section);
}

void history_lend_fds(const struct history *history, struct fdbag *fds)
{
	fdbag_add(fds, history->ring->token, history->ring->fd);
}

bool history_has_new_fd(const struct history *history)
{
	return history->ring_is_new;
}

static int load(struct history *history, struct snapshot *saved, struct fdbag *fds)
{
	struct snapshot in = snapshot_get_section(saved);
	uint64_t offset_usec;
	int r;

	if (snapshot_get(&in) != HISTORY_FORMAT)
		return -EBADMSG;
	history->newest_seq = snapshot_get_below(&in, INT64_MAX);
	history->newest_clock_usec = snapshot_get_below(&in, INT64_MAX);
	history->newest_time_usec = snapshot_get(&in);
	offset_usec = snapshot_get(&in);
	snprintf(history->epoch, sizeof(history->epoch), "%s", snapshot_get_string(&in) ?: "");
	r = history_ring_load(&in, fds, &history->ring);
	if (in.size > 0) {
		history->boot = snapshot_get(&in);
		history->disk_keep_usec = snapshot_get(&in);
		history->stored_seq = snapshot_get_below(&in, INT64_MAX);
		history->cut = (enum history_cut)snapshot_get_below(&in, HISTORY_CUT_BY_SIZE + 1);
		history->steady_seq = snapshot_get_below(&in, history->newest_seq + 1);
	} else {
		/* State that ends here has its offset from CLOCK_MONOTONIC. */
		struct instant now = instant_now(history->present_boot);

		history->boot = now.clock.boot;
		history->steady_seq = history->newest_seq;
		offset_usec -= now.realtime - now.monotonic - (uint64_t)now.clock.offset_usec;
	}
	history->clock_base_usec =
	        history->newest_time_usec - offset_usec - history->newest_clock_usec;
	if (r == 0)
		expire(history);
	return r;
}

/* For a ring so much smaller that not even the last block fits as it is. */
static int repack_last_block(struct history *history, const struct history *from)
{
	uint64_t first = history_ring_block(from->ring, from->ring->end_block - 1).seq;
	AUTO(history_reader) reader = NULL;
	int r = history_reader_new(&reader);

	history->newest_time_usec = 0;
	for (uint64_t seq = MAX(first, from->oldest.seq); r == 0 && seq <= from->newest_seq;
	     seq++) {
		const struct sample *sample;

		r = history_read(reader, from, seq, &sample) ?: history_add(history, sample);
		if (r == -EMSGSIZE)
			r = 0;
	}
	history->stored_seq = from->stored_seq;
	return r == -ENOMEM ? r : 0;
}

static int move_to_new_ring(struct history *history, uint64_t max_bytes)
{
	AUTO(history_ring) old_ring = history->ring;
	const struct history old = *history;
	int r;

	history->ring = NULL;
	history->ring_is_new = true;
	history->oldest = (struct history_place){ 0 };
	r = history_ring_new(max_bytes, &history->ring);
	if (r < 0 || !old_ring)
		return r;
	history_ring_copy(history->ring, old_ring);
	expire(history);
	r = history_ring_is_empty(history->ring) ? repack_last_block(history, &old) : 0;
	history->cut = history->oldest.seq > old.oldest.seq ? HISTORY_CUT_BY_SIZE : old.cut;
	return r;
}

static struct history *history_alloc(uint64_t keep_usec, uint64_t boot)
{
	struct history *history = malloc(sizeof(*history));

	if (history)
		*history = (struct history){ .keep_usec = keep_usec,
			                     .instance = fdbag_new_token(),
			                     .present_boot = boot };
	return history;
}

int history_open(struct snapshot *saved, struct fdbag *fds, struct history **ret)
{
	AUTO(history) history = history_alloc(UINT64_MAX, 0);
	int r = history ? load(history, saved, fds) : -ENOMEM;

	if (r == 0)
		*ret = TAKE_PTR(history);
	return r;
}

int history_new(uint64_t keep_usec, uint64_t max_bytes, uint64_t boot, struct snapshot *saved,
                struct fdbag *fds, struct history **ret)
{
	AUTO(history) history = history_alloc(keep_usec, boot);
	int r;

	if (!history)
		return -ENOMEM;
	r = saved ? load(history, saved, fds) : 0;
	if (r < 0 && r != -EBADMSG)
		return r;
	if (!history->ring || history->ring->file_size != history_ring_file_size(max_bytes)) {
		r = move_to_new_ring(history, max_bytes);
		if (r < 0)
			return r;
	}
	*ret = TAKE_PTR(history);
	return 0;
}

void history_free(struct history *history)
{
	if (!history)
		return;
	record_writer_clear(&history->writer);
	history_ring_free(history->ring);
	free(history);
}

uint64_t history_oldest_seq(const struct history *history)
{
	return MIN(MAX(history->oldest.seq, 1), history_newest_seq(history));
}

uint64_t history_newest_seq(const struct history *history)
{
	return history_ring_is_empty(history->ring) ? 0 : history->newest_seq;
}

struct history_extent history_extent(const struct history *history)
{
	uint64_t step = step_between(newest_clock(history), history_clock_now(history));
	uint64_t until = history->newest_time_usec + step;
	uint64_t span = history->newest_clock_usec - history->oldest.clock_usec;
	struct record_head head;

	if (peek(history->ring, history->oldest.position, &head))
		span += head.advance_usec;
	return (struct history_extent){
		.since_usec = until - MIN(until, span),
		.until_usec = until,
		.cut = history->cut,
		.steady_seq = MAX(history->steady_seq, history_oldest_seq(history)),
		.step_usec = (int64_t)step,
	};
}

const char *history_epoch(const struct history *history)
{
	return history->epoch;
}

struct wall_clock history_clock_now(const struct history *history)
{
	struct wall_clock now = instant_now(history->present_boot).clock;

	return wall_clock_equal(now, newest_clock(history)) ? newest_clock(history) : now;
}

void history_hold(struct history *history, uint64_t disk_keep_usec)
{
	if (TAKE(history->disk_keep_usec, disk_keep_usec) == 0)
		history->stored_seq = 0;
	expire(history);
}

uint64_t history_disk_keep_usec(const struct history *history)
{
	return history->disk_keep_usec;
}

void history_release(struct history *history, uint64_t seq)
{
	history->stored_seq = MAX(history->stored_seq, seq);
	expire(history);
}

HOT uint64_t history_first_unstored(const struct history *history)
{
	if (history->disk_keep_usec == 0 || history->stored_seq >= history_newest_seq(history))
		return 0;
	return MAX(history->stored_seq + 1, history_oldest_seq(history));
}

HOT bool history_is_filling(const struct history *history, uint64_t seq)
{
	const struct history_ring *ring = history->ring;

	return !history_ring_is_empty(ring) &&
	       ring->head - history_ring_block(ring, find_block(ring, seq, UINT64_MAX)).position >
	               history_ring_capacity(ring) / FILLING_SHARE;
}

int history_copy(const struct history *history, uint64_t seq, size_t max_bytes,
                 struct history_excerpt *ret)
{
	const struct history_ring *ring = history->ring;
	struct history_excerpt excerpt = { .first_seq = seq,
		                           .clock_base_usec = history->clock_base_usec,
		                           .boot = history->boot };
	uint64_t block;

	if (seq == 0 || seq < history_oldest_seq(history) || seq > history_newest_seq(history))
		return -ENOENT;
	block = find_block(ring, seq, UINT64_MAX);
	do {
		history_excerpt_add_block(&excerpt, ring, block++);
		excerpt.last_seq = block < ring->end_block ? history_ring_block(ring, block).seq - 1
		                                           : history->newest_seq;
	} while (block < ring->end_block && excerpt.blocks.size < max_bytes &&
	         excerpt.last_seq - seq < EXCERPT_SAMPLES);
	if (excerpt.blocks.failed) {
		history_excerpt_clear(&excerpt);
		return -ENOMEM;
	}
	/* The table of blocks is not trusted, and whoever copies must get on. */
	excerpt.last_seq = MIN(MAX(excerpt.last_seq, seq), history->newest_seq);
	*ret = excerpt;
	return 0;
}

uint64_t history_busy_sample_bytes(size_t n_rows, size_t n_events)
{
	/* Four bytes hold a delta of up to 134 million. */
	return 12 + n_rows * (1 + 4 * n_events);
}

uint64_t history_find(const struct history *history, uint64_t realtime_usec)
{
	uint64_t newest_usec = history->newest_time_usec +
	                       step_between(newest_clock(history), history_clock_now(history));
	uint64_t clock = history->newest_clock_usec, block, seq;

	if (history_ring_is_empty(history->ring) || realtime_usec > newest_usec)
		return history_newest_seq(history) + 1;
	clock -= MIN(clock, newest_usec - realtime_usec);
	if (clock == 0)
		return history_oldest_seq(history);
	block = find_block(history->ring, UINT64_MAX, clock - 1);
	seq = walk(history, block, history_ring_block(history->ring, block), UINT64_MAX, clock).seq;
	return MIN(MAX(seq, history_oldest_seq(history)), history->newest_seq);
}

int history_reader_new(struct history_reader **ret)
{
	struct history_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return -ENOMEM;
	*ret = reader;
	return 0;
}

void history_reader_free(struct history_reader *reader)
{
	if (!reader)
		return;
	record_reader_clear(&reader->records);
	buffer_clear(&reader->bytes);
	free(reader);
}

static int read_next(struct history_reader *reader, const struct history_ring *ring, bool whole)
{
	struct history_place *next = &reader->next;
	struct record_head head;
	char *bytes;

	if (!peek(ring, next->position, &head))
		return -EBADMSG;
	buffer_reset(&reader->bytes);
	bytes = buffer_reserve(&reader->bytes, head.size);
	if (!bytes)
		return -ENOMEM;
	history_ring_read(ring, next->position, bytes, head.size);
	next->position += head.size;
	next->clock_usec += whole ? 0 : head.advance_usec;
	return record_read(&reader->records, bytes, head.size, next->seq++, whole);
}

int history_read(struct history_reader *reader, const struct history *history, uint64_t seq,
                 const struct sample **ret)
{
	const struct history_ring *ring = history->ring;
	struct sample *sample = &reader->records.sample;
	uint64_t block;
	int r = 0;

	if (seq == 0 || seq < history_oldest_seq(history) || seq > history_newest_seq(history))
		return -ENOENT;
	block = find_block(ring, seq, UINT64_MAX);
	if (reader->instance != history->instance || reader->block != block ||
	    reader->next.seq > seq + 1) {
		reader->block = block;
		reader->next = history_ring_block(ring, block);
		r = read_next(reader, ring, true);
	}
	while (r == 0 && reader->next.seq <= seq)
		r = reader->next.position < history_ring_block_end(ring, block)
		            ? read_next(reader, ring, false)
		            : -EBADMSG;
	reader->instance = r == 0 ? history->instance : 0;
	if (r < 0 || reader->next.seq != seq + 1)
		return r == -ENOMEM ? r : -ENOENT;
	if (!record_reader_sample(&reader->records))
		return -ENOMEM;
	sample->clock =
	        (struct wall_clock){ history->boot,
		                     history_offset_at(sample->time_usec, reader->next.clock_usec,
		                                       history->clock_base_usec) };
	sample->clock_step_usec = (int64_t)step_between(sample->clock, history_clock_now(history));
	*ret = sample;
	return 0;
}
