#include "engine/bpf/words.h"

#include <bpf/bpf.h>
#include <sys/param.h>

void words_assign(struct bpf_table *table, unsigned word, enum word_kind kind, uint64_t instance)
{
	volatile struct bpf_control *control = table->control;

	for (unsigned i = 0; i < word_width(kind); i++) {
		control->words[word + i].instance = instance;
		control->kinds[word + i] = i == 0 ? kind : WORD_TIME;
	}
	control->n_words = MAX(control->n_words, word + word_width(kind));
}

void words_release(struct bpf_table *table, unsigned word)
{
	volatile struct bpf_control *control = table->control;

	control->words[word].instance = 0;
	for (size_t cpu = 0; cpu < table->n_cpus; cpu++)
		words_unplug(table, word, (int)cpu);
	control->kinds[word] = WORD_FREE;
	while (control->n_words > 0 && control->kinds[control->n_words - 1] == WORD_FREE)
		control->n_words--;
}

static bool hits_are_taken(const struct bpf_control *control, unsigned index, unsigned but_for)
{
	for (unsigned word = 0; word < control->n_words; word++)
		if (word != but_for && control->kinds[word] == WORD_HITS &&
		    control->hit_indexes[word] == index)
			return true;
	return false;
}

/*
 * They are taken in turn, because the program of a counter that has been freed goes on adding to
 * its own until systemd has closed its last fd.
 */
uint32_t words_assign_hits(struct bpf_table *table, unsigned word)
{
	struct bpf_control *control = table->control;
	unsigned index;

	do
		index = control->next_hit_index++ % ACCOUNT_WORDS;
	while (hits_are_taken(control, index, word));
	control->hit_indexes[word] = index;
	control->words[word].n_skipped_runs = 0;
	return offsetof(struct bpf_cpu, hits) + index * sizeof(table->cpus->hits[0]);
}

void words_unplug(struct bpf_table *table, unsigned word, int cpu)
{
	volatile struct reading *reading = &table->cpus[cpu].readings[word];
	__u32 index = cpu * ACCOUNT_WORDS + word;

	if (!reading->plugged)
		return;
	/* The first charges what the event holds. After the second, no program is reading it. */
	bpf_table_flush_cpu(table, cpu);
	reading->plugged = 0;
	bpf_table_flush_cpu(table, cpu);
	reading->primed = 0;
	bpf_map_delete_elem(table->fds[MAP_EVENTS], &index);
}

int words_plug(struct bpf_table *table, unsigned word, int cpu, int fd, uint64_t id)
{
	__u32 index = cpu * ACCOUNT_WORDS + word;
	unsigned name = (unsigned)id | 1U << 31;
	volatile struct reading *reading;
	int r;

	if ((size_t)cpu >= table->n_cpus)
		return -ENODEV;
	reading = &table->cpus[cpu].readings[word];
	if (reading->plugged == name)
		return 0;
	words_unplug(table, word, cpu);
	r = fd >= 0 ? bpf_map_update_elem(table->fds[MAP_EVENTS], &index, &fd, BPF_ANY) : 0;
	if (r < 0)
		return r;
	reading->plugged = name;
	return 1;
}

void words_note_gap(struct bpf_table *table, unsigned word, int cpu)
{
	volatile struct word_info *info = &table->control->words[word];

	if (info->gap_cpu != cpu) {
		info->n_earlier_gaps = info->n_gaps;
		info->gap_cpu = cpu;
	}
	info->n_gaps++;
}
