/* Which event each word of a ledger counts, and flushing the counts to the rows. */
#include "engine/bpf/ledger.h"

#include <bpf/bpf.h>
#include <sys/param.h>

/* It fails on a CPU that is offline, whose last slice ended before it went. */
static void flush_cpu(const struct ledger *ledger, size_t cpu)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

	bpf_prog_test_run_opts(ledger->fds[PROGRAM_FLUSH], &options);
}

HOT void ledger_flush(struct ledger *ledger)
{
	for (size_t cpu = 0; cpu < ledger->n_cpus; cpu++)
		if (__atomic_load_n(&ledger->cpus[cpu].owing, __ATOMIC_ACQUIRE))
			flush_cpu(ledger, cpu);
}

static bool may_own(const volatile struct ledger_cpu *cpu, int row)
{
	bool owns = __atomic_load_n(&cpu->busy, __ATOMIC_ACQUIRE);

	for (unsigned i = 0; i < MIN(cpu->n_owners, LEDGER_OWNERS); i++)
		owns |= cpu->owners[i] == (unsigned)row;
	return owns || cpu->busy;
}

void ledger_flush_row(struct ledger *ledger, int row)
{
	for (size_t cpu = 0; cpu < ledger->n_cpus; cpu++)
		if (may_own(&ledger->cpus[cpu], row))
			flush_cpu(ledger, cpu);
}

void ledger_sync(struct ledger *ledger)
{
	for (size_t cpu = 0; cpu < ledger->n_cpus; cpu++)
		if (ledger->cpus[cpu].active)
			flush_cpu(ledger, cpu);
}

void ledger_activate(struct ledger *ledger, int cpu)
{
	if ((size_t)cpu < ledger->n_cpus)
		ledger->cpus[cpu].active = true;
}

/* The words that the planes hold. */
static unsigned room(const struct ledger *ledger)
{
	return ledger->n_planes > 0 ? (ledger->n_planes - 1) * LEDGER_CELL_WORDS : 0;
}

int ledger_find_word(const struct ledger *ledger, uint64_t tag)
{
	const struct ledger_control *control = ledger->control;

	for (unsigned word = 0; word < room(ledger); word++)
		if (control->tags[word] == tag &&
		    word + ledger_width(control->kinds[word]) <= room(ledger))
			return (int)word;
	return -ENOENT;
}

static int find_gap(const struct ledger *ledger, unsigned width)
{
	unsigned run = 0;

	for (unsigned word = 0; word < room(ledger); word++) {
		run = ledger->control->kinds[word] == LEDGER_WORD_FREE ? run + 1 : 0;
		if (run == width)
			return (int)(word + 1 - width);
	}
	return -ENOSPC;
}

int ledger_place(struct ledger *ledger, uint64_t tag, enum ledger_word_kind kind)
{
	volatile struct ledger_control *control = ledger->control;
	unsigned width = ledger_width(kind);
	int first = find_gap(ledger, width);

	if (first < 0)
		return first;
	for (int row = ledger_next(ledger, -1); row >= 0; row = ledger_next(ledger, row))
		for (unsigned i = 0; i < width; i++)
			*ledger_sum(ledger, row, first + i) = 0;

	/* The tag comes last: what a kill leaves half placed belongs to no event. */
	for (unsigned i = 0; i < width; i++)
		control->kinds[first + i] = i == 0 ? kind : LEDGER_WORD_TIME;
	control->n_words = MAX(control->n_words, first + width);
	control->tags[first] = tag;
	return first;
}

void ledger_unplace(struct ledger *ledger, unsigned word)
{
	volatile struct ledger_control *control = ledger->control;

	control->tags[word] = 0;
	for (size_t cpu = 0; cpu < ledger->n_cpus; cpu++)
		ledger_unplug(ledger, word, (int)cpu);
	do
		control->kinds[word++] = LEDGER_WORD_FREE;
	while (word < LEDGER_WORDS && control->kinds[word] == LEDGER_WORD_TIME);
}

void ledger_unplug(struct ledger *ledger, unsigned word, int cpu)
{
	volatile struct ledger_reading *reading = &ledger->cpus[cpu].readings[word];
	__u32 index = cpu * LEDGER_WORDS + word;

	if (!reading->plugged)
		return;
	/* The first charges what the event holds. After the second, no program is reading it. */
	flush_cpu(ledger, cpu);
	reading->plugged = 0;
	flush_cpu(ledger, cpu);
	reading->primed = 0;
	bpf_map_delete_elem(ledger->fds[MAP_EVENTS], &index);
}

int ledger_plug(struct ledger *ledger, unsigned word, int cpu, int fd, uint64_t id)
{
	__u32 index = cpu * LEDGER_WORDS + word;
	unsigned name = (unsigned)id | 1U << 31;
	volatile struct ledger_reading *reading;
	int r;

	if ((size_t)cpu >= ledger->n_cpus)
		return -ENODEV;
	reading = &ledger->cpus[cpu].readings[word];
	if (reading->plugged == name)
		return 0;
	ledger_unplug(ledger, word, cpu);
	r = bpf_map_update_elem(ledger->fds[MAP_EVENTS], &index, &fd, BPF_ANY);
	if (r < 0)
		return r;
	reading->plugged = name;
	return 1;
}
