/*
 * A copy of some of a history's samples, still packed. Making one is little more than a memcpy, and
 * any thread may unpack it afterwards, whatever becomes of the history.
 */
#pragma once

#include "set/history_ring.h"
#include "set/sample.h"

/* Start from { 0 }, which has no samples. */
struct history_excerpt {
	uint64_t first_seq, last_seq;
	/* CLOCK_BOOTTIME minus the history's own clock. */
	uint64_t clock_base_usec;
	uint64_t boot;
	/* Whole blocks of the ring, each as its first seq, its clock, and a section of records. */
	struct buffer blocks;
};

void history_excerpt_clear(struct history_excerpt *excerpt);
void history_excerpt_add_block(struct history_excerpt *excerpt, const struct history_ring *ring,
                               uint64_t block);

void history_excerpt_save(const struct history_excerpt *excerpt, struct buffer *out);
int history_excerpt_load(struct history_excerpt *excerpt, struct snapshot *in);

/* The wall clock of a sample that ended at `clock_usec` on the history's own clock. */
static inline int64_t history_offset_at(uint64_t time_usec, uint64_t clock_usec,
                                        uint64_t clock_base_usec)
{
	return (int64_t)(time_usec - (clock_usec + clock_base_usec));
}

typedef int (*history_sample_fn)(void *userdata, const struct sample *sample);

/* Gives each sample in order, until one call fails. It passes over those that are damaged. */
int history_excerpt_read(const struct history_excerpt *excerpt, history_sample_fn each,
                         void *userdata);
