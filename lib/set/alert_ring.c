#include "set/alert_ring.h"

#include <sys/param.h>

#include "base/clock.h"

/* A reader goes back by up to this many records, or four times a checkpoint if that is more. */
#define CHECKPOINT_RECORDS 256
/* Dropped records are moved over once they take half as much as the others. */
#define CAPACITY (ALERT_RING_HELD_BYTES * 7 / 4)

struct alert_ring {
	/* Consecutive records: the oldest at `head`, and from `waiting` on those for the disk. */
	struct buffer bytes;
	size_t head, waiting;
	uint64_t first_number, last_number;

	struct wall_clock clock;
	/* It has all records from then on. On `clock`, like checkpoint_usec. */
	uint64_t since_usec;

	/* Where the last complete one begins, and the one under way. */
	uint64_t checkpoint, next_checkpoint;
	/* When the last one began, and the number that makes another due. */
	uint64_t checkpoint_usec, due_number;

	uint64_t disk_keep_usec;
	uint64_t released;
};

int alert_ring_new(struct alert_ring **ret)
{
	struct alert_ring *ring = malloc(sizeof(*ring));

	if (!ring)
		return -ENOMEM;
	*ring = (struct alert_ring){ .first_number = 1 };
	*ret = ring;
	return 0;
}

int alert_ring_reserve(struct alert_ring *ring)
{
	return ring->bytes.capacity >= CAPACITY || buffer_reserve(&ring->bytes, CAPACITY) ? 0
	                                                                                  : -ENOMEM;
}

void alert_ring_free(struct alert_ring *ring)
{
	if (!ring)
		return;
	buffer_clear(&ring->bytes);
	free(ring);
}

/* Reads the record at an offset, and moves that past it. */
static bool read_at(const struct alert_ring *ring, size_t *offset, struct alert_record *ret)
{
	struct snapshot in = { .size = ring->bytes.size - *offset };

	if (in.size == 0)
		return false;
	in.data = ring->bytes.data + *offset;
	if (!alert_record_load(&in, ret))
		return false;
	*offset = ring->bytes.size - in.size;
	return true;
}

/* Of the first record after that number, searching from an offset. */
static size_t offset_after(const struct alert_ring *ring, size_t offset, uint64_t number)
{
	struct alert_record record;

	for (size_t next = offset; read_at(ring, &next, &record) && record.number <= number;)
		offset = next;
	return offset;
}

static uint64_t step_between(struct wall_clock then, struct wall_clock now)
{
	return (uint64_t)now.offset_usec - (uint64_t)then.offset_usec;
}

static void trim(struct alert_ring *ring)
{
	struct buffer *bytes = &ring->bytes;
	struct alert_record oldest;

	while (bytes->size - ring->head >
	               (ring->head < ring->waiting ? ALERT_RING_BYTES : ALERT_RING_HELD_BYTES) &&
	       read_at(ring, &ring->head, &oldest)) {
		ring->first_number = oldest.number + 1;
		ring->since_usec = oldest.time_usec + step_between(oldest.clock, ring->clock) + 1;
		ring->waiting = MAX(ring->waiting, ring->head);
	}
	if (ring->head == 0 || ring->head < (bytes->size - ring->head) / 2)
		return;
	bytes->size -= ring->head;
	ring->waiting -= ring->head;
	memmove(bytes->data, bytes->data + ring->head, bytes->size);
	ring->head = 0;
}

void alert_ring_skip_to(struct alert_ring *ring, uint64_t number)
{
	ring->released = ring->last_number = number;
	ring->first_number = number + 1;
}

HOT void alert_ring_set_clock(struct alert_ring *ring, struct wall_clock clock, uint64_t time_usec)
{
	if (ring->since_usec == 0) {
		ring->clock = clock;
		ring->since_usec = time_usec;
	} else if (!wall_clock_equal(ring->clock, clock)) {
		ring->since_usec += step_between(ring->clock, clock);
		ring->clock = clock;
		/* Its records tell a reader when the step was. */
		ring->next_checkpoint = ring->last_number + 1;
		ring->checkpoint_usec = time_usec;
	}
}

struct wall_clock alert_ring_clock(const struct alert_ring *ring)
{
	return ring->clock;
}

void alert_ring_stamp(const struct alert_ring *ring, struct alert_record *record)
{
	record->number = ring->last_number + 1;
	record->firing = record->firing ?: record->number;
	record->checkpoint = ring->checkpoint;
	record->clock = ring->clock;
}

void alert_ring_add(struct alert_ring *ring, const struct alert_record *record)
{
	ring->last_number = record->number;
	alert_record_save(record, &ring->bytes);
	if (ring->bytes.failed) {
		buffer_reset(&ring->bytes);
		ring->head = ring->waiting = 0;
		ring->first_number = record->number + 1;
		ring->since_usec = record->time_usec + 1;
	}
	if (ring->disk_keep_usec == 0)
		ring->waiting = ring->bytes.size;
	trim(ring);
}

HOT uint64_t alert_ring_last_number(const struct alert_ring *ring)
{
	return ring->last_number;
}

HOT uint64_t alert_ring_begin_checkpoint(struct alert_ring *ring, uint64_t time_usec)
{
	/* One must always be on disk, however short `keep` is. */
	uint64_t period_usec = MIN(ALERT_CHECKPOINT_USEC, ring->disk_keep_usec / 2);

	if (ring->next_checkpoint == 0 && ring->disk_keep_usec > 0 &&
	    (ring->last_number >= ring->due_number ||
	     time_usec - ring->checkpoint_usec >= period_usec)) {
		ring->next_checkpoint = ring->last_number + 1;
		ring->checkpoint_usec = time_usec;
	}
	return ring->next_checkpoint;
}

void alert_ring_end_checkpoint(struct alert_ring *ring)
{
	uint64_t n_records = ring->last_number + 1 - ring->next_checkpoint;

	ring->checkpoint = TAKE(ring->next_checkpoint, 0);
	ring->due_number = ring->last_number + MAX(CHECKPOINT_RECORDS, 4 * n_records);
}

void alert_ring_hold(struct alert_ring *ring, uint64_t disk_keep_usec)
{
	if (disk_keep_usec == 0) {
		ring->waiting = ring->bytes.size;
		trim(ring);
	} else if (ring->disk_keep_usec == 0) {
		ring->waiting = ring->head;
		ring->released = ring->first_number - 1;
		ring->due_number = 0;
	}
	ring->disk_keep_usec = disk_keep_usec;
}

uint64_t alert_ring_disk_keep_usec(const struct alert_ring *ring)
{
	return ring->disk_keep_usec;
}

void alert_ring_release(struct alert_ring *ring, uint64_t number)
{
	ring->released = MAX(ring->released, number);
	ring->waiting = offset_after(ring, ring->waiting, number);
	trim(ring);
}

uint64_t alert_ring_first_unstored(const struct alert_ring *ring)
{
	return (ring->disk_keep_usec > 0 ? ring->released : ring->last_number) + 1;
}

HOT bool alert_ring_is_filling(const struct alert_ring *ring)
{
	return ring->bytes.size - ring->waiting > ALERT_RING_HELD_BYTES / 4;
}

int alert_ring_copy(const struct alert_ring *ring, uint64_t number, struct alert_batch *batch)
{
	uint64_t unstored = alert_ring_first_unstored(ring), wanted = MAX(number, unstored);
	size_t offset =
	        number == 0 ? ring->head
	                    : offset_after(ring, number >= unstored ? ring->waiting : ring->head,
	                                   number - 1);

	if (offset < ring->bytes.size)
		buffer_add(&batch->records, ring->bytes.data + offset, ring->bytes.size - offset);
	batch->lost = ring->first_number - MIN(ring->first_number, wanted);
	batch->last_number = ring->last_number;
	batch->since_usec = ring->since_usec;
	return batch->records.failed ? -ENOMEM : 0;
}

HOT void alert_ring_save(const struct alert_ring *ring, struct buffer *out)
{
	SNAPSHOT_PUT(out, ring->first_number, ring->clock.boot, (uint64_t)ring->clock.offset_usec,
	             ring->since_usec, ring->checkpoint, ring->next_checkpoint,
	             ring->checkpoint_usec, ring->due_number, ring->disk_keep_usec, ring->released);
	if (ring->head < ring->bytes.size)
		buffer_add(out, ring->bytes.data + ring->head, ring->bytes.size - ring->head);
}

int alert_ring_load(struct alert_ring *ring, struct snapshot *in)
{
	struct alert_record record;
	struct snapshot records;

	ring->first_number = snapshot_get_below(in, INT64_MAX / 2);
	ring->clock.boot = snapshot_get(in);
	ring->clock.offset_usec = (int64_t)snapshot_get(in);
	ring->since_usec = snapshot_get(in);
	ring->checkpoint = snapshot_get(in);
	ring->next_checkpoint = snapshot_get(in);
	ring->checkpoint_usec = snapshot_get(in);
	ring->due_number = snapshot_get(in);
	ring->disk_keep_usec = snapshot_get(in);
	ring->released = snapshot_get(in);
	ring->last_number = ring->first_number - 1;

	records = *in;
	while (alert_record_load(in, &record))
		in->failed = record.number != ++ring->last_number;
	if (in->failed || ring->first_number == 0 || ring->released > ring->last_number ||
	    records.size > ALERT_RING_HELD_BYTES)
		return -EBADMSG;
	buffer_add(&ring->bytes, records.data, records.size);
	ring->waiting = offset_after(ring, 0, alert_ring_first_unstored(ring) - 1);
	return ring->bytes.failed ? -ENOMEM : 0;
}
