/*
 * Block requests. One is issued by whoever runs the queue, and completes in an interrupt. So the
 * task that submits each bio is noted while it is still the one running.
 */
#pragma once

#include "cells.bpf.h"

#define REQ_OP_MASK 0xff
#define REQ_OP_READ 0
#define REQ_OP_WRITE 1
#define REQ_OP_FLUSH 2
#define REQ_OP_DISCARD 3
#define REQ_OP_SECURE_ERASE 5
#define REQ_OP_WRITE_ZEROES 9
/* This and those above it pass a command through to the driver. */
#define REQ_OP_DRV_IN 34

#define MINOR_BITS 20
#define SECTOR_SHIFT 9
#define EIO 5
/* The statuses up to this one have the same numbers in every kernel. */
#define BLK_STS_DEV_RESOURCE 13

/* Their numbers have changed. */
enum req_op {
	REQ_OP_ZONE_OPEN,
	REQ_OP_ZONE_CLOSE,
	REQ_OP_ZONE_FINISH,
	REQ_OP_ZONE_APPEND,
	REQ_OP_ZONE_RESET,
	REQ_OP_ZONE_RESET_ALL,
};

/* Its name before Linux 6.0. libbpf ignores what follows three underscores. */
enum req_opf {
	REQ_OP_ZONE_OPEN___old,
	REQ_OP_ZONE_CLOSE___old,
	REQ_OP_ZONE_FINISH___old,
	REQ_OP_ZONE_APPEND___old,
	REQ_OP_ZONE_RESET___old,
	REQ_OP_ZONE_RESET_ALL___old,
};

enum req_flag_bits {
	__REQ_SYNC,     // NOLINT(bugprone-reserved-identifier): the kernel's names
	__REQ_META,     // NOLINT(bugprone-reserved-identifier)
	__REQ_FUA,      // NOLINT(bugprone-reserved-identifier)
	__REQ_PREFLUSH, // NOLINT(bugprone-reserved-identifier)
	__REQ_RAHEAD,   // NOLINT(bugprone-reserved-identifier)
	__REQ_ATOMIC,   // NOLINT(bugprone-reserved-identifier)
};

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpadded"
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
	int major;
	int first_minor;
};

struct request_queue {
	struct gendisk *disk;
};

struct blkcg {
	struct cgroup_subsys_state css;
};

struct blkcg_gq {
	struct blkcg *blkcg;
};

struct bio {
	unsigned short bi_ioprio;
	struct blkcg_gq *bi_blkg;
};

struct request {
	struct request_queue *q;
	unsigned cmd_flags;
	unsigned __data_len;
	__u64 __sector;
	struct bio *bio;
	__u64 start_time_ns;
};

#pragma clang attribute pop
#pragma clang diagnostic pop

struct submitter {
	__u64 owner;
	__u64 nsec;
	/* The request that the bio was issued in, and where that was to go. */
	__u64 request, sector;
};

/* By the bio's address. Those are used again, so nothing is deleted. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct submitter));
} submitters SEC(".maps");

/* The cgroup that the io controller charges, or 0 if that says nothing. */
static __always_inline __u64 charged_cgroup(__u64 bio)
{
	__u64 cgroup = 0;

	if (bpf_core_field_exists(struct bio, bi_blkg))
		cgroup = (__u64)READ_AS(bio, bio, bi_blkg, blkcg, css.cgroup);
	return CGROUP_READ(cgroup, self.parent) && CGROUP_READ(cgroup, root, hierarchy_id) == 0
	               ? cgroup
	               : 0;
}

/* A kernel thread that writes pages back, or lets throttled bios go, works for a cgroup. */
static __always_inline void note_submitter(__u64 bio)
{
	struct submitter submitter = { current_owner(), bpf_ktime_get_ns() }, *known;
	__u64 cgroup = 0;

	if (spec.grain == GRAIN_CGROUPS && TASK_READ(bpf_get_current_task(), flags) & PF_KTHREAD)
		cgroup = charged_cgroup(bio);
	if (cgroup)
		submitter.owner = owner_of_cgroup(cgroup);
	started_nsec();
	known = bpf_map_lookup_elem(&submitters, &bio);
	if (known)
		*known = submitter;
	else
		bpf_map_update_elem(&submitters, &bio, &submitter, BPF_ANY);
}

static __always_inline int is_passthrough(__u32 flags)
{
	return (flags & REQ_OP_MASK) >= REQ_OP_DRV_IN;
}

/* The bio of a request that went through the submitter's hooks, or 0. */
static __always_inline __u64 bio_of(__u64 request)
{
	return is_passthrough(READ_AS(request, request, cmd_flags))
	               ? 0
	               : (__u64)READ_AS(request, request, bio);
}

/* A driver whose queue is full hands a request back. */
__noinline int was_issued_before(__u64 request)
{
	__u64 bio = bio_of(request), sector = READ_AS(request, request, __sector);
	struct submitter *submitter = bpf_map_lookup_elem(&submitters, &bio);

	if (!submitter)
		return 0;
	if (submitter->request == request && submitter->sector == sector)
		return 1;
	submitter->request = request;
	submitter->sector = sector;
	return 0;
}

__noinline __u64 owner_of_request(__u64 request)
{
	__u64 bio = bio_of(request), cgroup = 0;
	const struct submitter *submitter = bpf_map_lookup_elem(&submitters, &bio);

	if (submitter)
		return recall_owner(submitter->owner, bpf_ktime_get_ns() - submitter->nsec);
	if (bio && spec.grain == GRAIN_CGROUPS)
		cgroup = charged_cgroup(bio);
	/* One without a bio, such as a flush of the cache, serves everybody. */
	if (bio && !cgroup && READ_AS(request, request, start_time_ns) > started_nsec())
		return lose();
	return spec.grain == GRAIN_CGROUPS ? owner_of_cgroup(cgroup) : 0;
}

#define HAS_FLAG(flags, name) ((flags) >> bpf_core_enum_value(enum req_flag_bits, name) & 1)

#define ZONE_OP(name)                                                                              \
	(bpf_core_type_exists(enum req_op)                                                         \
	         ? bpf_core_enum_value(enum req_op, REQ_OP_ZONE_##name)                            \
	         : bpf_core_enum_value(enum req_opf, REQ_OP_ZONE_##name##___old))

/* Puts up to three letters before those in `letters`. */
#define PREPEND(letters, text)                                                                     \
	((letters) << 8 * (sizeof(text) - 1) | (text)[0] | (text)[1] << 8 | (text "\0")[2] << 16)

/* Older kernels have N for the operations of zones, and for writing zeroes. */
static __always_inline __u64 prepend_operation(__u64 letters, __u32 op)
{
	if (op <= REQ_OP_DISCARD)
		return letters << 8 | ((('R' | 'W' << 8 | 'F' << 16 | 'D' << 24) >> 8 * op) & 0xff);
	if (op == REQ_OP_SECURE_ERASE)
		return PREPEND(letters, "DE");
	if (op == REQ_OP_WRITE_ZEROES)
		return PREPEND(letters, "WZ");
	if (op == ZONE_OP(OPEN))
		return PREPEND(letters, "ZO");
	if (op == ZONE_OP(CLOSE))
		return PREPEND(letters, "ZC");
	if (op == ZONE_OP(FINISH))
		return PREPEND(letters, "ZF");
	if (op == ZONE_OP(APPEND))
		return PREPEND(letters, "ZA");
	if (op == ZONE_OP(RESET))
		return PREPEND(letters, "ZR");
	if (op == ZONE_OP(RESET_ALL))
		return PREPEND(letters, "ZRA");
	return PREPEND(letters, "N");
}

/* The letters of blktrace, as the bytes of a number. */
__noinline __u64 spell_rwbs(__u32 flags)
{
	__u64 letters = 0;

	if (bpf_core_enum_value_exists(enum req_flag_bits, __REQ_ATOMIC) &&
	    HAS_FLAG(flags, __REQ_ATOMIC))
		letters = 'U';
	if (HAS_FLAG(flags, __REQ_META))
		letters = PREPEND(letters, "M");
	if (HAS_FLAG(flags, __REQ_SYNC))
		letters = PREPEND(letters, "S");
	if (HAS_FLAG(flags, __REQ_RAHEAD))
		letters = PREPEND(letters, "A");
	if (HAS_FLAG(flags, __REQ_FUA))
		letters = PREPEND(letters, "F");
	letters = prepend_operation(letters, flags & REQ_OP_MASK);
	return HAS_FLAG(flags, __REQ_PREFLUSH) ? PREPEND(letters, "F") : letters;
}

/* A status past BLK_STS_DEV_RESOURCE is taken for EIO, so the caller must mark it. */
static __always_inline long errno_of(int status)
{
	/* EOPNOTSUPP, ETIMEDOUT, ENOSPC, ENOLINK, EREMOTEIO, EBADE, ENODATA, EILSEQ */
	const __u64 errors = 95ULL | 110ULL << 8 | 28ULL << 16 | 67ULL << 24 | 121ULL << 32 |
	                     52ULL << 40 | 61ULL << 48 | 84ULL << 56;
	/* ENOMEM, EIO, EREMCHG, EAGAIN, EBUSY */
	const __u64 more = 12ULL | 5ULL << 8 | 78ULL << 16 | 11ULL << 24 | 16ULL << 32;

	/* Before Linux 5.16 it is an errno already. */
	if (status <= 0 || status > BLK_STS_DEV_RESOURCE)
		return status <= 0 ? status : -EIO;
	return -(long)((status <= 8 ? errors : more) >> 8 * ((status - 1) & 7) & 0xff);
}

/* `n_done` is NULL unless it has completed that many bytes. */
static __always_inline void describe_request(struct raw_record *record, const __u32 *n_done)
{
	__u64 request = record->subject, sector = READ_AS(request, request, __sector);
	__u64 disk = (__u64)READ_AS(request, request, q, disk);
	__u32 flags = READ_AS(request, request, cmd_flags);
	__u32 bytes = n_done ? *n_done : READ_AS(request, request, __data_len);
	int is_placeless = !n_done && is_passthrough(flags);

	record->position = sector;
	record->numbers[0] =
	        READ_AS(gendisk, disk, major) << MINOR_BITS | READ_AS(gendisk, disk, first_minor);
	record->numbers[1] = is_placeless || (!n_done && sector == ~0ULL) ? 0 : sector;
	record->numbers[2] = is_placeless ? 0 : bytes >> SECTOR_SHIFT;
	record->numbers[3] = bytes;
	record->numbers[4] = READ_AS(request, request, bio, bi_ioprio);
	*(__u64 *)record->texts[1] = spell_rwbs(flags);
	bpf_get_current_comm(record->texts[0], sizeof(record->texts[0]));
}
