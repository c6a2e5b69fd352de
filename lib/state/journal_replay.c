#include "state/journal_replay.h"

#include <errno.h>

#include "base/hash.h"
#include "state/journal.h"

struct replay_entry {
	uint64_t key;
	struct snapshot bytes;
	UT_hash_handle hh;
};

struct replay_table {
	uint64_t id;
	/* In their order. */
	struct replay_entry *entries;
	UT_hash_handle hh;
};

/* Where a record has a table. */
struct place {
	struct journal_table_head head;
	size_t start, end;
};

void journal_replay_clear(struct journal_replay *replay)
{
	for (struct replay_table *table = replay->tables; table; table = table->hh.next)
		HASH_CLEAR(hh, table->entries);
	HASH_CLEAR(hh, replay->tables);
	arena_clear(&replay->arena);
}

static struct snapshot part_of(struct snapshot record, size_t start, size_t end)
{
	return (struct snapshot){ record.data + start, end - start };
}

/* What comes before the first table. */
static struct place first_place(struct snapshot record)
{
	return (struct place){ .head.next = snapshot_get(&record), .end = sizeof(uint64_t) };
}

/* Moves on to the next table. Returns 0 if there is none. */
static int next_place(struct snapshot record, struct place *place)
{
	uint64_t start = place->head.next;
	struct snapshot in;

	if (start == 0)
		return 0;
	if (start < place->end || start > record.size)
		return -EBADMSG;
	in = part_of(record, start, record.size);
	snapshot_get_bytes(&in, &place->head, sizeof(place->head));
	if (in.failed || place->head.size > in.size)
		return -EBADMSG;
	place->start = start;
	place->end = start + sizeof(place->head) + place->head.size;
	return 1;
}

static struct replay_table *find_table(const struct journal_replay *replay, uint64_t id)
{
	struct replay_table *table;

	HASH_FIND(hh, replay->tables, &id, sizeof(id), table);
	return table;
}

static int add_entry(struct journal_replay *replay, struct replay_table *table, struct snapshot *in)
{
	uint64_t key = snapshot_get(in);
	struct snapshot ahead = *in;
	struct replay_entry *entry;

	HASH_FIND(hh, table->entries, &key, sizeof(key), entry);
	if (snapshot_get(&ahead) == JOURNAL_REMOVED) {
		*in = ahead;
		if (entry)
			HASH_DEL(table->entries, entry);
		return 0;
	}
	if (!entry) {
		entry = arena_new(&replay->arena, 1, sizeof(*entry));
		if (!entry)
			return -ENOMEM;
		entry->key = key;
		HASH_ADD(hh, table->entries, key, sizeof(key), entry);
		if (!HASH_ADDED(entry))
			return -ENOMEM;
	}
	entry->bytes = snapshot_get_section(in);
	return in->failed ? -EBADMSG : 0;
}

static int add_table(struct journal_replay *replay, struct snapshot record,
                     const struct place *place)
{
	struct snapshot in = part_of(record, place->start + sizeof(place->head), place->end);
	struct replay_table *table = find_table(replay, place->head.id);
	int r = 0;

	if (!table && !place->head.is_whole)
		return -EBADMSG;
	if (!table) {
		table = arena_new(&replay->arena, 1, sizeof(*table));
		if (!table)
			return -ENOMEM;
		table->id = place->head.id;
		HASH_ADD(hh, replay->tables, id, sizeof(table->id), table);
		if (!HASH_ADDED(table))
			return -ENOMEM;
	}
	if (place->head.is_whole)
		HASH_CLEAR(hh, table->entries);
	while (r == 0 && in.size > 0)
		r = add_entry(replay, table, &in);
	return r;
}

int journal_replay_add(struct journal_replay *replay, struct snapshot record)
{
	struct place place = first_place(record);
	int r;

	if (record.size < place.end)
		return -EBADMSG;
	while ((r = next_place(record, &place)) > 0)
		if ((r = add_table(replay, record, &place)) < 0)
			return r;
	replay->last = record;
	return r;
}

/* Copies a section's bytes, with all the entries in the place of each table. */
static int fill_section(const struct journal_replay *replay, struct snapshot section,
                        struct place *place, struct buffer *out)
{
	size_t at = (size_t)(section.data - replay->last.data), end = at + section.size;

	while (place->head.next != 0 && place->head.next < end) {
		if (next_place(replay->last, place) < 0 || place->start < at || place->end > end)
			return -EBADMSG;
		buffer_add(out, replay->last.data + at, place->start - at);
		for (const struct replay_entry *entry = find_table(replay, place->head.id)->entries;
		     entry; entry = entry->hh.next)
			buffer_add(out, entry->bytes.data, entry->bytes.size);
		at = place->end;
	}
	buffer_add(out, replay->last.data + at, end - at);
	return 0;
}

int journal_replay_finish(const struct journal_replay *replay, struct buffer *out)
{
	struct place place = first_place(replay->last);
	struct snapshot in = replay->last;

	snapshot_get(&in);
	while (in.size > 0) {
		uint64_t tag = snapshot_get(&in);
		struct snapshot bytes = snapshot_get_section(&in);
		size_t section;

		snapshot_put(out, tag);
		section = snapshot_begin_section(out);
		if (in.failed || fill_section(replay, bytes, &place, out) < 0)
			return -EBADMSG;
		snapshot_end_section(out, section);
	}
	return in.failed ? -EBADMSG : out->failed ? -ENOMEM : 0;
}
