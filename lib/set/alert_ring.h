/*
 * A set's newest alert records, and the queue in which they wait for the disk. It numbers them,
 * says when a checkpoint is due, and is saved whole with the set.
 */
#pragma once

#include "set/alert_record.h"

/* The most that its records take, and the most while some wait for the disk. */
#define ALERT_RING_BYTES ((size_t)128 << 10)
#define ALERT_RING_HELD_BYTES ((size_t)1 << 20)

/* The longest time between two checkpoints of a ring that holds its records. */
#define ALERT_CHECKPOINT_USEC USEC_PER_HOUR

struct alert_ring;

/* After alert_ring_reserve(), adding a record allocates nothing. */
int alert_ring_new(struct alert_ring **ret);
int alert_ring_reserve(struct alert_ring *ring);
void alert_ring_free(struct alert_ring *ring);
DEFINE_AUTO(alert_ring, alert_ring_free)

/* Load into a new ring. -EBADMSG if it is damaged. */
void alert_ring_save(const struct alert_ring *ring, struct buffer *out);
int alert_ring_load(struct alert_ring *ring, struct snapshot *in);

/* For a new ring of an epoch that may have used numbers up to this one. */
void alert_ring_skip_to(struct alert_ring *ring, uint64_t number);

/* Before records are added: the clock that they are on. The first call's time begins the ring. */
void alert_ring_set_clock(struct alert_ring *ring, struct wall_clock clock, uint64_t time_usec);
struct wall_clock alert_ring_clock(const struct alert_ring *ring);

/* Gives the record the next number, its checkpoint and clock; and its `firing`, if that is 0. */
void alert_ring_stamp(const struct alert_ring *ring, struct alert_record *record);

/* One that was just stamped. The oldest give way, even if they wait for the disk. */
void alert_ring_add(struct alert_ring *ring, const struct alert_record *record);

/* 0 before the first record. */
uint64_t alert_ring_last_number(const struct alert_ring *ring);

/*
 * The number at which the checkpoint begins that is due or under way, or 0. Each firing needs a
 * record from there on before it is ended. It may take many ticks, while the ring is filling.
 */
uint64_t alert_ring_begin_checkpoint(struct alert_ring *ring, uint64_t time_usec);
void alert_ring_end_checkpoint(struct alert_ring *ring);

/* As history_hold(), history_disk_keep_usec() and history_release(). */
void alert_ring_hold(struct alert_ring *ring, uint64_t disk_keep_usec);
uint64_t alert_ring_disk_keep_usec(const struct alert_ring *ring);
void alert_ring_release(struct alert_ring *ring, uint64_t number);

/* The number after the last that was released. That record may have been dropped, or be to come. */
uint64_t alert_ring_first_unstored(const struct alert_ring *ring);

/* So many records wait that they should be stored now. */
bool alert_ring_is_filling(const struct alert_ring *ring);

/*
 * Fills an empty batch with the records from that number on, or with 0 all. Its `since_usec` is on
 * the ring's clock, and 0 before that was set.
 */
int alert_ring_copy(const struct alert_ring *ring, uint64_t number, struct alert_batch *batch);
