/*
 * The memory of a history: an endless run of bytes, cut into blocks, of which the newest are kept
 * in a memfd. Positions and block numbers only rise.
 *
 * A table maps the run onto pages, and a dropped page is used again before a fresh one. So a
 * history that needs a tenth of its limit never touches the other nine tenths, as a plain ring
 * would.
 *
 * The file says which blocks are still intact, and says so before any is overwritten. That is all
 * it takes to go on from an earlier history_ring_save(), wherever the writer was killed. Nothing
 * read from the file is trusted to be in range.
 */
#pragma once

#include "base/fdbag.h"
#include "base/snapshot.h"

/* A record: where it starts, its sample, and when that ended on the history's own clock. */
struct history_place {
	uint64_t position;
	uint64_t seq;
	uint64_t clock_usec;
};

struct history_ring {
	int fd;
	uint64_t token;
	size_t file_size;
	size_t page_size;
	/* Also the number of entries in `blocks`. */
	size_t n_pages;

	/* In the file. */
	uint64_t *first_intact_block;
	struct history_place *blocks;
	uint32_t *page_table;
	char *pages;

	/*
	 * What is kept: the blocks from first_block, and the bytes from tail, up to the other two.
	 */
	uint64_t first_block, end_block;
	uint64_t tail, head;

	/* Pages that were used before, and how many ever were. */
	uint32_t *spare_pages;
	size_t n_spare_pages;
	size_t n_touched_pages;
};

int history_ring_new(uint64_t max_bytes, struct history_ring **ret);
void history_ring_free(struct history_ring *ring);
DEFINE_AUTO(history_ring, history_ring_free)

void history_ring_save(const struct history_ring *ring, struct buffer *out);

/* Maps the saved ring's file, and writes nothing to it. -EBADMSG if no block of it is left. */
int history_ring_load(struct snapshot *in, struct fdbag *fds, struct history_ring **ret);

/* How large the file is for this limit. */
size_t history_ring_file_size(uint64_t max_bytes);

/* The most bytes that one block can have. */
static inline size_t history_ring_capacity(const struct history_ring *ring)
{
	return (ring->n_pages - 1) * ring->page_size;
}

static inline bool history_ring_is_empty(const struct history_ring *ring)
{
	return ring->first_block == ring->end_block;
}

/* The first record of a block. */
static inline struct history_place history_ring_block(const struct history_ring *ring,
                                                      uint64_t block)
{
	return ring->blocks[block % ring->n_pages];
}

/* The position after a block's last byte. */
uint64_t history_ring_block_end(const struct history_ring *ring, uint64_t block);

void history_ring_drop_block(struct history_ring *ring);
void history_ring_drop_all(struct history_ring *ring);

/* What is appended next begins a block. Both drop older blocks as needed. */
void history_ring_start_block(struct history_ring *ring, uint64_t seq, uint64_t clock_usec);

/* The newest block must stay within the capacity. */
void history_ring_append(struct history_ring *ring, const void *data, size_t size);

/* False unless all of it is kept. */
bool history_ring_read(const struct history_ring *ring, uint64_t position, void *data, size_t size);

/* Appends the newest blocks of another ring, as many as fit. */
void history_ring_copy(struct history_ring *ring, const struct history_ring *from);
