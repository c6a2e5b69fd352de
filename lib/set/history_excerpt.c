#include "set/history_excerpt.h"

#include "set/history_record.h"

void history_excerpt_clear(struct history_excerpt *excerpt)
{
	buffer_clear(&excerpt->blocks);
	*excerpt = (struct history_excerpt){ 0 };
}

void history_excerpt_add_block(struct history_excerpt *excerpt, const struct history_ring *ring,
                               uint64_t block)
{
	struct history_place start = history_ring_block(ring, block);
	size_t size = history_ring_block_end(ring, block) - start.position, section;
	struct buffer *out = &excerpt->blocks;
	char *records;

	SNAPSHOT_PUT(out, start.seq, start.clock_usec);
	section = snapshot_begin_section(out);
	records = buffer_reserve(out, size);
	if (records && history_ring_read(ring, start.position, records, size))
		out->size += size;
	snapshot_end_section(out, section);
}

void history_excerpt_save(const struct history_excerpt *excerpt, struct buffer *out)
{
	SNAPSHOT_PUT(out, HISTORY_FORMAT, excerpt->first_seq, excerpt->last_seq,
	             excerpt->clock_base_usec, excerpt->boot);
	snapshot_put_buffer(out, &excerpt->blocks);
}

int history_excerpt_load(struct history_excerpt *excerpt, struct snapshot *in)
{
	if (snapshot_get(in) != HISTORY_FORMAT)
		return -EBADMSG;
	excerpt->first_seq = snapshot_get(in);
	excerpt->last_seq = snapshot_get_below(in, INT64_MAX);
	excerpt->clock_base_usec = snapshot_get(in);
	excerpt->boot = snapshot_get(in);
	snapshot_get_buffer(in, &excerpt->blocks);
	if (in->failed || excerpt->first_seq > excerpt->last_seq)
		return -EBADMSG;
	return excerpt->blocks.failed ? -ENOMEM : 0;
}

static int read_block(const struct history_excerpt *excerpt, struct record_reader *reader,
                      struct snapshot *in, history_sample_fn each, void *userdata)
{
	uint64_t first_seq = snapshot_get(in), clock_usec = snapshot_get(in);
	struct snapshot records = snapshot_get_section(in);
	struct record_head head;

	for (uint64_t seq = first_seq; seq <= excerpt->last_seq; seq++) {
		int r;

		if (!record_peek(records.data, records.size, &head) || head.size > records.size)
			break;
		r = record_read(reader, records.data, head.size, seq, seq == first_seq);
		if (r < 0)
			return r == -EBADMSG ? 0 : r;
		records.data += head.size;
		records.size -= head.size;
		clock_usec += seq > first_seq ? head.advance_usec : 0;
		if (seq < excerpt->first_seq)
			continue;
		reader->sample.clock =
		        (struct wall_clock){ excerpt->boot,
			                     history_offset_at(reader->sample.time_usec, clock_usec,
			                                       excerpt->clock_base_usec) };
		r = record_reader_sample(reader) ? each(userdata, &reader->sample) : -ENOMEM;
		if (r < 0)
			return r;
	}
	return 0;
}

int history_excerpt_read(const struct history_excerpt *excerpt, history_sample_fn each,
                         void *userdata)
{
	struct snapshot in = { excerpt->blocks.data, excerpt->blocks.size };
	AUTO_CLEAR(record_reader) reader = { 0 };
	int r = 0;

	while (r == 0 && in.size > 0 && !in.failed)
		r = read_block(excerpt, &reader, &in, each, userdata);
	return r;
}
