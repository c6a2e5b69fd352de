/*
 * Begins that wait for their ends. A begin that has to give way to another is counted as displaced,
 * and an end that then finds none is a loss. So one that would never have ended costs no mark.
 */
#pragma once

#include "cells.bpf.h"

/* A way is free, being written, or has the tag of a begin, which has TAG_BIT set. */
#define TAG_FREE 0ULL
#define TAG_BUSY 1ULL
#define TAG_BIT 2ULL

#define DISPLACED_WORDS 16

struct begin_bucket {
	__u64 tags[BEGIN_WAYS];
	/* Of the begins that have given way: how many have yet to end, and a Bloom filter of tags.
	 */
	__s64 n_displaced;
	__u64 displaced[DISPLACED_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct begin_bucket));
} buckets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
} begins SEC(".maps");

/* The kernel frees it with its thread. nsec is 0 while there is no begin. */
struct call {
	__u64 n_displaced;
	__u64 nsec;
	__u64 key;
	char text[KEPT_TEXT_SIZE];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call);
} calls SEC(".maps");

/*
 * NULL is always a failure, since an end makes one too. Before Linux 6.2 even a look-up fails while
 * a preempted task on this CPU is using task storage, and that must not pass for having no begin.
 */
static __always_inline struct call *this_call(void)
{
	return bpf_task_storage_get(&calls, bpf_get_current_task_btf(), NULL,
	                            BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline __u32 bucket_of(__u64 tag)
{
	return (tag >> 32) % BEGIN_BUCKETS;
}

/* Makes the bucket's way with that tag busy, and returns its begin's number; or -1. */
__noinline int claim_way(__u32 bucket_number, __u64 tag)
{
	struct begin_bucket *bucket = lookup(&buckets, bucket_number);

#pragma nounroll
	for (int way = 0; bucket && way < BEGIN_WAYS; way++)
		if (*(volatile __u64 *)&bucket->tags[way] == tag &&
		    __sync_val_compare_and_swap(&bucket->tags[way], tag, TAG_BUSY) == tag)
			return (int)bucket_number * BEGIN_WAYS + way;
	return -1;
}

/* An exchange is a barrier. */
__noinline int release_way(__u32 number, __u64 tag)
{
	struct begin_bucket *bucket = lookup(&buckets, number / BEGIN_WAYS);
	__u64 way = number % BEGIN_WAYS;

	barrier_var(way);
	if (bucket && way < BEGIN_WAYS)
		__sync_lock_test_and_set(&bucket->tags[way], tag);
	return 0;
}

__noinline __u64 begun_nsec(__u32 number)
{
	const struct begin *begin = lookup(&begins, number);

	return begin ? begin->nsec : 0;
}

/* Bits of the tag that say nothing of its bucket choose a word of the filter, and four bits there.
 */
static __always_inline __u64 *displaced_word(struct begin_bucket *bucket, __u64 tag)
{
	return &bucket->displaced[(tag >> 48) % DISPLACED_WORDS];
}

static __always_inline __u64 displaced_bits(__u64 tag)
{
	return 1ULL << (tag >> 2) % 64 | 1ULL << (tag >> 8) % 64 | 1ULL << (tag >> 14) % 64 |
	       1ULL << (tag >> 20) % 64;
}

__noinline int note_displaced(__u64 tag)
{
	struct begin_bucket *bucket = lookup(&buckets, bucket_of(tag));

	if (!bucket)
		return 0;
	__sync_fetch_and_or(displaced_word(bucket, tag), displaced_bits(tag));
	__sync_fetch_and_add(&bucket->n_displaced, 1);
	return 0;
}

__noinline int claim_oldest_way(__u32 bucket_number)
{
	const struct begin_bucket *bucket = lookup(&buckets, bucket_number);
	__u64 oldest_nsec = ~0ULL, tag = TAG_FREE;

#pragma nounroll
	for (int way = 0; bucket && way < BEGIN_WAYS; way++) {
		__u64 nsec = begun_nsec(bucket_number * BEGIN_WAYS + way);
		__u64 other = *(volatile __u64 *)&bucket->tags[way];

		if (nsec < oldest_nsec && other != TAG_BUSY) {
			oldest_nsec = nsec;
			tag = other;
		}
	}
	if (tag != TAG_FREE)
		note_displaced(tag);
	return claim_way(bucket_number, tag);
}

/*
 * Claims a way for a begin, or returns -1. One that is not to be `kept` still ends an earlier begin
 * with its tag, which would otherwise be paired with its end.
 */
__noinline int claim_begin(__u64 tag, int kept)
{
	int number = claim_way(bucket_of(tag), tag);

	if (number >= 0 && spec.pairing != PAIRING_REQUEST)
		note_displaced(tag);
	if (number >= 0 && !kept)
		release_way(number, TAG_FREE);
	if (!kept)
		return -1;
	if (number < 0)
		number = claim_way(bucket_of(tag), TAG_FREE);
	if (number < 0)
		number = claim_oldest_way(bucket_of(tag));
	if (number < 0)
		note_displaced(tag);
	return number;
}

/* Claims the way of an end's begin, or returns -1. */
static __always_inline int claim_end(__u64 tag)
{
	int number = claim_way(bucket_of(tag), tag);
	struct begin_bucket *bucket = number < 0 ? lookup(&buckets, bucket_of(tag)) : NULL;

	if (bucket && bucket->n_displaced > 0 &&
	    (*displaced_word(bucket, tag) & displaced_bits(tag)) == displaced_bits(tag)) {
		__sync_fetch_and_add(&bucket->n_displaced, -1);
		lose();
	}
	return number;
}
