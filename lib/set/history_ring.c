#include "set/history_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#define SMALLEST_FILE UINT64_C(4096)
#define LARGEST_FILE (UINT64_C(1) << 40)
#define SMALLEST_PAGE 128
#define LARGEST_PAGE 4096
/* Pages are dropped whole, so even a small ring should have this many. */
#define FEWEST_PAGES 64
/* A file that shrank under the mapping would raise SIGBUS. */
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

size_t history_ring_file_size(uint64_t max_bytes)
{
	return MAX(MIN(max_bytes, LARGEST_FILE), SMALLEST_FILE) / SMALLEST_PAGE * SMALLEST_PAGE;
}

/* Takes fd, even on failure. */
static int map_file(int fd, uint64_t token, size_t size, struct history_ring **ret)
{
	AUTO(history_ring) ring = calloc(1, sizeof(*ring));
	char *file;

	if (!ring) {
		close(fd);
		return -ENOMEM;
	}
	*ring = (struct history_ring){ fd, token, .file_size = size, .page_size = LARGEST_PAGE };
	while (ring->page_size > SMALLEST_PAGE && size / ring->page_size < FEWEST_PAGES)
		ring->page_size /= 2;
	ring->n_pages = (size - sizeof(*ring->first_intact_block)) /
	                (ring->page_size + sizeof(*ring->blocks) + sizeof(*ring->page_table));
	ring->spare_pages = reallocarray(NULL, ring->n_pages, sizeof(*ring->spare_pages));
	if (!ring->spare_pages)
		return -ENOMEM;

	file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (file == MAP_FAILED)
		return -errno;
	ring->pages = file;
	ring->first_intact_block = (uint64_t *)(file + ring->n_pages * ring->page_size);
	ring->blocks = (struct history_place *)(ring->first_intact_block + 1);
	ring->page_table = (uint32_t *)(ring->blocks + ring->n_pages);
	*ret = TAKE_PTR(ring);
	return 0;
}

int history_ring_new(uint64_t max_bytes, struct history_ring **ret)
{
	AUTO_CLOSE int fd = memfd_create("counterd-history", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	size_t size = history_ring_file_size(max_bytes);

	if (fd < 0 || ftruncate(fd, (off_t)size) < 0 || fcntl(fd, F_ADD_SEALS, SEALS) < 0)
		return -errno;
	return map_file(TAKE_FD(fd), fdbag_new_token(), size, ret);
}

void history_ring_free(struct history_ring *ring)
{
	if (!ring)
		return;
	if (ring->pages)
		munmap(ring->pages, ring->file_size);
	close(ring->fd);
	free(ring->spare_pages);
	free(ring);
}

HOT void history_ring_save(const struct history_ring *ring, struct buffer *out)
{
	snapshot_put(out, ring->token);
	snapshot_put(out, ring->first_block);
	snapshot_put(out, ring->end_block);
	snapshot_put(out, ring->head);
}

/* The file's page for a page of the run. */
static uint32_t page_of(const struct history_ring *ring, uint64_t page)
{
	return (uint32_t)(ring->page_table[page % ring->n_pages] % ring->n_pages);
}

/* The pages of the run that are in use: from the tail's, up to this one. */
static uint64_t end_page(const struct history_ring *ring)
{
	return howmany(ring->head, ring->page_size);
}

static int find_spare_pages(struct history_ring *ring)
{
	AUTO_FREE bool *used = calloc(ring->n_pages, sizeof(*used));

	if (!used)
		return -ENOMEM;
	for (uint64_t i = ring->tail / ring->page_size; i < end_page(ring); i++) {
		size_t page = page_of(ring, i);

		if (TAKE(used[page], true))
			return -EBADMSG;
		ring->n_touched_pages = MAX(ring->n_touched_pages, page + 1);
	}
	for (uint32_t page = 0; page < ring->n_touched_pages; page++)
		if (!used[page])
			ring->spare_pages[ring->n_spare_pages++] = page;
	return 0;
}

static bool blocks_are_in_order(const struct history_ring *ring)
{
	if (ring->first_block >= ring->end_block ||
	    ring->end_block - ring->first_block > ring->n_pages || ring->end_block > INT64_MAX ||
	    ring->head > INT64_MAX)
		return false;
	for (uint64_t block = ring->first_block; block < ring->end_block; block++)
		if (history_ring_block(ring, block).position >= history_ring_block_end(ring, block))
			return false;
	return true;
}

int history_ring_load(struct snapshot *in, struct fdbag *fds, struct history_ring **ret)
{
	uint64_t token = snapshot_get(in), first_block = snapshot_get(in);
	uint64_t end_block = snapshot_get(in), head = snapshot_get(in);
	AUTO_CLOSE int fd = in->failed || !fds ? -ENOENT : fdbag_take(fds, token);
	AUTO(history_ring) ring = NULL;
	struct stat status;
	int r;

	if (fd < 0)
		return fd == -ENOENT ? -EBADMSG : fd;
	r = fcntl(fd, F_GET_SEALS);
	if (r < 0 && errno != EINVAL)
		return -errno;
	if (r < 0 || (r & SEALS) != SEALS || fstat(fd, &status) < 0 ||
	    (size_t)status.st_size != history_ring_file_size((uint64_t)status.st_size))
		return -EBADMSG;
	r = map_file(TAKE_FD(fd), token, (size_t)status.st_size, &ring);
	if (r < 0 || !ring)
		return r < 0 ? r : -ENOMEM;

	ring->first_block = MAX(first_block, *ring->first_intact_block);
	ring->end_block = end_block;
	ring->head = head;
	if (!blocks_are_in_order(ring))
		return -EBADMSG;
	ring->tail = history_ring_block(ring, ring->first_block).position;
	r = find_spare_pages(ring);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(ring);
	return 0;
}

uint64_t history_ring_block_end(const struct history_ring *ring, uint64_t block)
{
	return block + 1 < ring->end_block ? history_ring_block(ring, block + 1).position
	                                   : ring->head;
}

static void move_tail(struct history_ring *ring, uint64_t position)
{
	uint64_t page = ring->tail / ring->page_size;

	ring->tail = MIN(MAX(position, ring->tail), ring->head);
	for (; page < ring->tail / ring->page_size; page++)
		ring->spare_pages[ring->n_spare_pages++] = page_of(ring, page);
}

void history_ring_drop_block(struct history_ring *ring)
{
	move_tail(ring, history_ring_block_end(ring, ring->first_block));
	ring->first_block++;
}

void history_ring_drop_all(struct history_ring *ring)
{
	move_tail(ring, ring->head);
	ring->first_block = ring->end_block;
}

/* Comes before every write to the file. A kill loses no store, so only their order matters. */
static void announce_drops(struct history_ring *ring)
{
	*(volatile uint64_t *)ring->first_intact_block = ring->first_block;
	atomic_signal_fence(memory_order_seq_cst);
}

void history_ring_start_block(struct history_ring *ring, uint64_t seq, uint64_t clock_usec)
{
	if (ring->end_block - ring->first_block == ring->n_pages)
		history_ring_drop_block(ring);
	announce_drops(ring);
	ring->blocks[ring->end_block++ % ring->n_pages] =
	        (struct history_place){ ring->head, seq, clock_usec };
}

static char *byte_at(const struct history_ring *ring, uint64_t position)
{
	return ring->pages + page_of(ring, position / ring->page_size) * ring->page_size +
	       position % ring->page_size;
}

/* How much of `size` lies in the page of this position. */
static size_t within_page(const struct history_ring *ring, uint64_t position, size_t size)
{
	return MIN(size, ring->page_size - position % ring->page_size);
}

void history_ring_append(struct history_ring *ring, const void *data, size_t size)
{
	const char *bytes = data;

	while (ring->head + size - ring->tail > history_ring_capacity(ring) &&
	       !history_ring_is_empty(ring))
		history_ring_drop_block(ring);
	announce_drops(ring);

	for (size_t part; size > 0; bytes += part, size -= part, ring->head += part) {
		if (ring->head % ring->page_size == 0)
			ring->page_table[end_page(ring) % ring->n_pages] =
			        ring->n_spare_pages > 0 ? ring->spare_pages[--ring->n_spare_pages]
			                                : (uint32_t)ring->n_touched_pages++;
		part = within_page(ring, ring->head, size);
		memcpy(byte_at(ring, ring->head), bytes, part);
	}
}

bool history_ring_read(const struct history_ring *ring, uint64_t position, void *data, size_t size)
{
	char *bytes = data;

	if (position < ring->tail || position > ring->head || size > ring->head - position)
		return false;
	for (size_t part; size > 0; bytes += part, size -= part, position += part) {
		part = within_page(ring, position, size);
		memcpy(bytes, byte_at(ring, position), part);
	}
	return true;
}

void history_ring_copy(struct history_ring *ring, const struct history_ring *from)
{
	for (uint64_t block = from->first_block; block < from->end_block; block++) {
		struct history_place start = history_ring_block(from, block);
		uint64_t end = history_ring_block_end(from, block);

		if (from->head - start.position > history_ring_capacity(ring))
			continue;
		history_ring_start_block(ring, start.seq, start.clock_usec);
		for (uint64_t position = start.position, part; position < end; position += part) {
			part = within_page(from, position, end - position);
			history_ring_append(ring, byte_at(from, position), part);
		}
	}
}
