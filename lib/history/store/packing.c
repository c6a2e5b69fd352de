#include "history/store/packing.h"

#include <sys/param.h>

/* How many loose blocks are worth packing: 17 minutes of ticks, 2 hours of minutes, or a day. */
static const size_t enough_blocks[TIER_COUNT] = { 128, 24, 24 };
#define ENOUGH_BYTES (UINT64_C(1) << 20)

/* A block expires as a whole, so it spans at most this share of its set's `keep`. */
#define KEEP_SHARE 8

struct packed {
	struct extent *extent;
	size_t n_loose;
	struct record record;
	struct buffer block;
};

static void packed_clear(struct packed *packed)
{
	buffer_clear(&packed->block);
}

static bool is_due(const struct catalog *catalog, const struct segment *segment,
                   const struct extent *extent, const struct run *run, int64_t now_usec)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < extent->n_loose; i++)
		bytes += extent->loose[i].size;
	return extent->n_loose >= enough_blocks[extent->id.kind] ||
	       bytes >= MIN(ENOUGH_BYTES, folder_share(catalog->folder) / 2) ||
	       !folder_is_current(catalog->folder, segment) ||
	       catalog_run_has_ended(catalog, run, now_usec);
}

/* Returns 1 if the block's samples went into the writer, or 0 if they do not follow its own. */
static int copy_block(struct block_reader *reader, const struct buffer *block,
                      struct block_writer *writer)
{
	const struct block_head *head;
	const struct sample *sample = NULL;
	int r;

	r = block_reader_open(reader, block->data, block->size, &head);
	if (r == 0)
		r = block_reader_next(reader, &sample);
	if (r > 0 && !block_writer_accepts(writer, sample))
		return 0;
	while (r > 0)
		r = block_writer_add(writer, head->tier, sample)
		            ?: block_reader_next(reader, &sample);
	return r < 0 ? r : 1;
}

static int make_block(struct segment *segment, uint64_t keep_usec, struct packed *packed)
{
	const struct extent *extent = packed->extent;
	AUTO(block_reader) reader = NULL;
	AUTO(block_writer) writer = NULL;
	int r;

	if (block_reader_new(&reader) < 0 || block_writer_new(&writer) < 0)
		return -ENOMEM;
	for (; packed->n_loose < extent->n_loose && !block_writer_is_full(writer);
	     packed->n_loose++) {
		const struct record *loose = &extent->loose[packed->n_loose];
		uint64_t span_usec = loose->range.until_usec - extent->loose[0].range.until_usec;

		if (keep_usec > 0 && span_usec > keep_usec / KEEP_SHARE)
			break;
		r = segment_read_record(segment, loose->key, &packed->block);
		if (r == 0)
			r = copy_block(reader, &packed->block, writer);
		if (r < 0)
			return r;
		if (r == 0)
			break;
	}
	if (!block_writer_head(writer))
		return -EBADMSG;
	packed->record = extent->loose[0];
	packed->record.range = block_writer_head(writer)->range;
	buffer_reset(&packed->block);
	r = block_writer_take(writer, false, &packed->block);
	packed->record.size = packed->block.size;
	return r;
}

static int put_block(struct segment *segment, void *userdata)
{
	struct packed *packed = userdata;

	return contents_pack(&segment->contents, segment->database, packed->extent, packed->n_loose,
	                     &packed->record, packed->block.data);
}

static int pack(struct folder *folder, struct segment *segment, struct extent *extent,
                uint64_t keep_usec, struct error *error)
{
	AUTO_CLEAR(packed) packed = { .extent = extent };
	int r;

	folder_use(folder, segment);
	r = make_block(segment, keep_usec, &packed);
	if (r == -EBADMSG)
		segment_mark_damaged(segment);
	if (r < 0)
		return segment_error(segment, "pack", r, error);
	return folder_change(folder, segment, put_block, &packed, false, error) ?: 1;
}

int packing_step(struct catalog *catalog, int64_t now_usec, struct error *error)
{
	for (size_t i = 0; i < catalog->folder->n_segments; i++) {
		struct segment *segment = catalog->folder->segments[i];

		if (segment->state != SEGMENT_SOUND)
			continue;
		for (struct extent *e = segment->contents.extents; e; e = e->hh.next) {
			const struct run *run = e->n_loose > 0 ? catalog_run_of(catalog, e) : NULL;

			if (run && run->layout && is_due(catalog, segment, e, run, now_usec))
				return pack(catalog->folder, segment, e, run->set->keep_usec,
				            error);
		}
	}
	return 0;
}
