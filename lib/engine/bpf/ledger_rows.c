/* The rows of a ledger: mapping, walking, claiming and freeing them. */
#include "engine/bpf/ledger.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>

#define FIRST_MAPPED_ROWS 256U

void ledger_block_unmap(struct ledger_block *block)
{
	for (size_t plane = 0; plane < LEDGER_PLANES; plane++)
		if (block->planes[plane])
			munmap(TAKE_PTR(block->planes[plane]),
			       block->n_mapped * sizeof(struct ledger_cell));
	block->n_mapped = 0;
}

int ledger_block_map(struct ledger_block *block, unsigned n_planes, unsigned n_rows)
{
	struct ledger_block next = *block;

	memset(next.planes, 0, sizeof(next.planes));
	next.n_mapped = n_rows;
	for (size_t plane = 0; n_rows > 0 && plane < n_planes; plane++) {
		void *memory = mmap(NULL, n_rows * sizeof(struct ledger_cell),
		                    PROT_READ | PROT_WRITE, MAP_SHARED, block->fds[plane], 0);

		if (memory == MAP_FAILED) {
			ledger_block_unmap(&next);
			return -ENOMEM;
		}
		next.planes[plane] = memory;
	}
	ledger_block_unmap(block);
	*block = next;
	return 0;
}

bool ledger_reach(struct ledger *ledger, int row)
{
	unsigned offset = LEDGER_ROW_OFFSET(row), n_rows = FIRST_MAPPED_ROWS;
	struct ledger_block *block;

	if (row < 0 || (unsigned)LEDGER_ROW_BLOCK(row) >= ledger->n_blocks)
		return false;
	block = &ledger->blocks[LEDGER_ROW_BLOCK(row)];
	if (offset < block->n_mapped)
		return true;
	if (offset >= block->size)
		return false;
	while (n_rows <= offset)
		n_rows *= 2;
	return ledger_block_map(block, ledger->n_planes, MIN(n_rows, block->size)) == 0;
}

static bool was_used(struct ledger *ledger, int row)
{
	return ledger_reach(ledger, row) &&
	       ledger_header(ledger, row)->state != LEDGER_ROW_UNTOUCHED;
}

int ledger_next(struct ledger *ledger, int row)
{
	row++;
	for (int block = LEDGER_ROW_BLOCK(row); block < (int)ledger->n_blocks; block++) {
		row = MAX(row, LEDGER_ROW(block, 0));
		if (was_used(ledger, row))
			return row;
	}
	return -1;
}

static int edit(const struct ledger *ledger, enum ledger_command command, uint64_t operand)
{
	uint64_t arguments[] = { command, operand };
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments,
	            .ctx_size_in = sizeof(arguments));
	int r = bpf_prog_test_run_opts(ledger->fds[PROGRAM_EDIT], &options);

	if (r < 0)
		return r;
	return (int)options.retval < 0 ? -ENOSPC : (int)options.retval;
}

int ledger_claim(struct ledger *ledger, uint64_t key)
{
	int row = edit(ledger, LEDGER_CLAIM, key);

	return row < 0 || ledger_reach(ledger, row) ? row : -ENOMEM;
}

void ledger_drop(struct ledger *ledger, int row)
{
	edit(ledger, LEDGER_DROP, row);
	ledger_flush_row(ledger, row);
}

void ledger_release(struct ledger *ledger, int row)
{
	for (unsigned plane = 1; plane < ledger->n_planes; plane++)
		*ledger_cell(ledger, row, plane) = (struct ledger_cell){ 0 };
	edit(ledger, LEDGER_RELEASE, row);
}

size_t ledger_take_omitted(struct ledger *ledger)
{
	struct ledger_control *control = ledger->control;
	size_t count = 0;

	if (!__atomic_exchange_n(&control->marked, 0, __ATOMIC_ACQ_REL))
		return 0;
	for (size_t i = 0; i < LEDGER_MARKS; i++) {
		if (control->marks[i]) {
			control->marks[i] = 0;
			count++;
		}
	}
	return count;
}
