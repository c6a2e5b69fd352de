/* Reads the fields of a record, and filters by them. */
#pragma once

#include "cells.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct comparison));
} comparisons SEC(".maps");

#define OPERAND(field) ((struct operand){ (field).kind, (field).offset, (field).size })

/* The verifier lets a program read its context only at offsets that are in the instructions. */
static __always_inline __u64 read_integer(const void *address, __u32 size)
{
	__u64 value = 0;

	barrier_var(size);
	if (size <= sizeof(value))
		bpf_probe_read_kernel(&value, size, address);
	return value;
}

static __always_inline __u64 number_of(const void *record, struct operand operand)
{
	__u32 spare_bits = 64 - 8 * operand.size;
	__u64 value;

	if (operand.kind == OPERAND_PID)
		return (__u32)bpf_get_current_pid_tgid();
	if (operand.kind == OPERAND_CPU)
		return bpf_get_smp_processor_id();
	if (operand.kind == OPERAND_NONE)
		return 0;
	value = read_integer(record + operand.offset, operand.size);
	return operand.kind == OPERAND_SIGNED ? (__s64)(value << spare_bits) >> spare_bits : value;
}

/* Where the text of the operand is. */
static __always_inline __u64 text_of(const void *record, struct operand operand)
{
	const void *field = record + operand.offset;

	switch (operand.kind) {
	case OPERAND_COMM:
		return bpf_get_current_task() + bpf_core_field_offset(struct task_struct, comm);
	case OPERAND_KERNEL_POINTER:
	case OPERAND_USER_POINTER:
		return read_integer(field, sizeof(void *));
	case OPERAND_DATA_LOC:
		return address_of(record) + (read_integer(field, sizeof(__u32)) & 0xffff);
	case OPERAND_REL_LOC:
		return address_of(field) + sizeof(__u32) +
		       (read_integer(field, sizeof(__u32)) & 0xffff);
	default:
		return address_of(field);
	}
}

/* Returns the length, without the NUL; or -1 for a string in a page that is not present. */
static __always_inline long read_text(void *copy, __u64 text, __u32 kind, __u64 size)
{
	long r;

	size = kind == OPERAND_BYTES ? size : kind == OPERAND_STRING ? size + 1 : TEXT_SIZE;
	barrier_var(size);
	if (size > TEXT_SIZE)
		size = TEXT_SIZE;
	if (kind == OPERAND_BYTES)
		r = bpf_probe_read_kernel(copy, size, (void *)text) ?: size + 1;
	else if (kind == OPERAND_USER_POINTER)
		r = bpf_probe_read_user_str(copy, size, (void *)text);
	else
		r = bpf_probe_read_kernel_str(copy, size, (void *)text);
	if (r < 0 && text)
		return -1;
	return r > 0 ? r - 1 : 0;
}

#define UNREADABLE 0

/* filter.c does the same for the strings of a filter. */
__noinline __u64 hash_text(__u64 text, __u32 kind, __u32 size)
{
	__u64 words[TEXT_SIZE / sizeof(__u64)] = { 0 }, hash = spec.seed;
	long length = read_text(words, text, kind, size);

	if (length < 0)
		return UNREADABLE;
	for (long i = 0; i < TEXT_SIZE / sizeof(__u64) && i * sizeof(__u64) < length; i++)
		hash = hash_mix(hash, words[i]);
	return hash;
}

/* A number, or the hash of a text. */
static __always_inline __u64 value_of(const void *record, struct operand operand)
{
	if (operand.kind < OPERAND_BYTES)
		return number_of(record, operand);
	return hash_text(text_of(record, operand), operand.kind, operand.size);
}

static __always_inline int is_unreadable(struct operand operand, __u64 value)
{
	return operand.kind >= OPERAND_BYTES && value == UNREADABLE;
}

/* -1 if there is no telling. */
__noinline int matches_glob(__u32 index, __u64 text)
{
	const struct comparison *glob = lookup(&comparisons, index);
	unsigned char copy[TEXT_SIZE] = { 0 };
	__u64 places = 1;
	int i;

	if (!glob)
		return 0;
	if (read_text(copy, text, glob->operand.kind, glob->operand.size) < 0)
		return -1;
#pragma nounroll
	for (i = 0; i < TEXT_SIZE - 1 && copy[i]; i++)
		places = (places << 1 & glob->steps[copy[i]]) | (places & glob->stars);
	/* The text may go on, and the rest would decide. */
	if (i == TEXT_SIZE - 1 && places && !(places & glob->end & glob->stars))
		return -1;
	return (places & glob->end) != 0;
}

/* Returns what comes next. `record` is an address. */
__noinline __u32 compare(__u32 index, __u64 record)
{
	const struct comparison *comparison = lookup(&comparisons, index);
	struct operand operand;
	int holds;

	if (!comparison)
		return FILTER_REJECT;
	operand = comparison->operand;
	if (comparison->test == TEST_GLOB) {
		holds = matches_glob(index, text_of((void *)record, operand));
	} else {
		__u64 value = value_of((void *)record, operand);

		if (is_unreadable(operand, value))
			return FILTER_UNKNOWN;
		holds = comparison->test == TEST_BITS
		                ? (value & comparison->number) != 0
		                : value - comparison->number <= comparison->span;
	}
	if (holds < 0)
		return FILTER_UNKNOWN;
	return holds ? comparison->next[1] : *(volatile __u8 *)&comparison->next[0];
}

/* Returns the verdict. */
static __always_inline __u32 run_filter(const void *record)
{
	__u32 next = spec.first_comparison;
	__u64 address = next < COMPARISON_LIMIT ? address_of(record) : 0;

#pragma nounroll
	for (int i = 0; i < COMPARISON_LIMIT && next < COMPARISON_LIMIT; i++)
		next = compare(next, address);
	return next;
}
