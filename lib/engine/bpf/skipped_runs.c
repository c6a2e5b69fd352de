#include "engine/bpf/skipped_runs.h"

#include "base/clock.h"
#include "counter/counts.h"
#include "engine/bpf/tracepoint_program.h"

/* A child has its start time before the fork's tracepoint, and may be preempted in between. */
#define FORK_MARGIN_USEC (100 * USEC_PER_MSEC)

static uint64_t count_skipped(const struct bpf_table *table)
{
	return tracepoint_program_misses(table->fds[PROGRAM_FORK]) +
	       tracepoint_program_misses(table->fds[PROGRAM_RENAME]);
}

void skipped_runs_begin(const struct bpf_table *table)
{
	table->control->skips = (struct skipped_runs){
		.checked_usec = clock_usec(CLOCK_BOOTTIME),
		.count = count_skipped(table),
		.checked_serial = table->control->last_serial,
	};
}

/*
 * Flags a process that was born unseen, renamed or moved in the loss. An old one that a listing has
 * merely found is spared: that goes for most of the machine, and would mark the sets for good.
 */
static void flag(const struct bpf_control *control, volatile struct account_header *header)
{
	bool is_young = header->flags & ACCOUNT_BORN_IN_LOSS ||
	                header->start_nsec >= control->lost_since_nsec;

	if (!(header->flags & ACCOUNT_FORKED) &&
	    (is_young || header->previous || header->n_renames))
		__atomic_or_fetch(&header->flags, ACCOUNT_AFTER_LOSS | ACCOUNT_UNTRACED,
		                  __ATOMIC_RELAXED);
}

HOT int skipped_runs_check(struct accounts *accounts)
{
	const struct bpf_table *table = accounts->table;
	struct skipped_runs *skips = &table->control->skips;
	uint64_t now_usec = clock_usec(CLOCK_BOOTTIME), count = count_skipped(table);
	const struct account *account = NULL;
	int r = 0;

	if (count != skips->count) {
		/* An age, since in a time namespace this clock is not that of the programs. */
		uint64_t age_usec = counts_gain(now_usec, skips->checked_usec) + FORK_MARGIN_USEC;

		skips->unmended = true;
		r = bpf_command(table->fds[PROGRAM_EDIT], COMMAND_LOSE_TASKS,
		                age_usec * NSEC_PER_USEC, 0, NULL);
	}
	if (skips->unmended)
		account = accounts_after(accounts, skips->checked_serial);
	for (; account; account = account->next)
		if (account->kind == ACCOUNT_PROCESS)
			flag(table->control, accounts_header(accounts, account));
	if (r < 0)
		return r;
	skips->checked_serial = table->control->last_serial;
	skips->checked_usec = now_usec;
	skips->count = count;
	skips->unmended &= bpf_table_has_losses(table, TABLE_TASKS) || accounts->must_read_all;
	return 0;
}
