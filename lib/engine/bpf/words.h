/* What feeds each word of the accounts, on each CPU. */
#pragma once

#include "engine/bpf/bpf_table.h"

/* How many words an event takes. */
static inline unsigned word_width(enum word_kind kind)
{
	return kind == WORD_TIMED ? 3 : kind != WORD_FREE;
}

/*
 * Gives free words to a shared counter. Their sums are not reset, since a reader only ever takes
 * differences.
 */
void words_assign(struct bpf_table *table, unsigned word, enum word_kind kind, uint64_t instance);

/* Unplugs and frees one word. */
void words_release(struct bpf_table *table, unsigned word);

/* Chooses one of the CPUs' `hits` for a word, and returns its offset in struct bpf_cpu. */
uint32_t words_assign_hits(struct bpf_table *table, unsigned word);

/*
 * Makes a perf event, or with an fd of -1 whatever the word's kind says, feed a word on one CPU
 * from that CPU's next flush on. `id` tells events apart; returns 0 if that one was plugged in
 * already, and else 1. The kernel keeps an event open until it is unplugged.
 */
int words_plug(struct bpf_table *table, unsigned word, int cpu, int fd, uint64_t id);
void words_unplug(struct bpf_table *table, unsigned word, int cpu);

/* The word may have missed counts on that CPU or, with -1, on any. */
void words_note_gap(struct bpf_table *table, unsigned word, int cpu);

static inline bool words_are_plugged(const struct bpf_table *table, unsigned word, int cpu)
{
	return (size_t)cpu < table->n_cpus && table->cpus[cpu].readings[word].plugged != 0;
}
