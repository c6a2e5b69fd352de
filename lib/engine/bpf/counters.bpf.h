/* Reading a CPU's counters, and adding what they have gained to a row. */
#pragma once

#include "maps.bpf.h"

static __always_inline void advance(struct ledger_reading *reading, __u64 now, int primed)
{
	reading->delta = primed ? now - reading->last : 0;
	reading->last = now;
}

__noinline int read_timed(__u32 cpu_number, __u64 word)
{
	struct ledger_cpu *cpu = lookup(&cpus, cpu_number);
	struct bpf_perf_event_value now;
	struct ledger_reading *reading;
	__u32 plugged;
	int primed;

	if (!options.has_times || !cpu || word > LEDGER_WORDS - 3)
		return 0;
	reading = &cpu->readings[word];
	plugged = reading->plugged;
	if (!plugged || bpf_perf_event_read_value(&events, cpu_number * LEDGER_WORDS + word, &now,
	                                          sizeof(now)) < 0) {
		reading[0].delta = reading[1].delta = reading[2].delta = 0;
		reading->primed = 0;
		return 0;
	}
	primed = reading->primed == plugged;
	advance(&reading[0], now.counter, primed);
	advance(&reading[1], now.running, primed);
	advance(&reading[2], now.enabled - now.running, primed);
	reading->primed = plugged;
	return 0;
}

/* Sets each word's delta to what was counted on this CPU since the last call. */
__noinline int read_counters(void)
{
	__u32 cpu_number = bpf_get_smp_processor_id();
	struct ledger_cpu *cpu = lookup(&cpus, cpu_number);

	for (__u64 word = 0; cpu && word < LEDGER_WORDS && word < control.n_words; word++) {
		struct ledger_reading *reading = &cpu->readings[word];
		__u32 kind = control.kinds[word], plugged = reading->plugged;
		__u64 now;

		if (options.has_times && kind >= LEDGER_WORD_TIMED) {
			if (kind == LEDGER_WORD_TIMED)
				read_timed(cpu_number, word);
			continue;
		}
		/* This helper spares the clock reading that the times would cost. */
		now = plugged ? bpf_perf_event_read(&events, cpu_number * LEDGER_WORDS + word) : -1;
		if (now >= (__u64)-MAX_ERRNO)
			plugged = 0;
		advance(reading, now, plugged && reading->primed == plugged);
		reading->primed = plugged;
	}
	return 0;
}

/* Sums are shared by all CPUs, so that their size does not depend on how many there are. */
__noinline int charge(__u32 row)
{
	struct ledger_cpu *cpu = this_cpu();

	for (__u64 plane = 1; cpu && plane < LEDGER_PLANES; plane++) {
		__u64 first = (plane - 1) * LEDGER_CELL_WORDS;
		struct ledger_cell *cell = first < control.n_words ? row_cell(row, plane) : NULL;

		if (!cell)
			break;
#pragma unroll
		for (int i = 0; i < LEDGER_CELL_WORDS; i++) {
			__u64 delta = cpu->readings[first + i].delta;

			if (delta)
				__sync_fetch_and_add(&cell->sums[i], delta);
		}
	}
	return 0;
}
