#include "state/journal.h"

#include "base/hash.h"

/* Past so many bytes of removals, as when nothing is saved for long, the table is written whole. */
#define REMOVED_LIMIT (64 << 10)

HOT struct journal journal_begin(struct buffer *out, enum journal_mode mode)
{
	snapshot_put(out, 0);
	return (struct journal){ out, mode };
}

static void overwrite(struct buffer *out, size_t offset, uint64_t value)
{
	if (!out->failed)
		memcpy(out->data + offset, &value, sizeof(value));
}

HOT bool journal_begin_table(struct journal *journal, uint64_t id, bool can_be_partial)
{
	const struct journal_table_head head = {
		.id = id,
		.is_whole = journal->mode != JOURNAL_CHANGES || !can_be_partial,
	};

	if (journal->mode == JOURNAL_PLAIN)
		return true;
	journal->is_partial |= !head.is_whole;
	journal->table = journal->out->size;
	overwrite(journal->out, journal->link, journal->table);
	journal->link = journal->table + offsetof(struct journal_table_head, next);
	buffer_add(journal->out, &head, sizeof(head));
	return head.is_whole;
}

HOT void journal_end_table(struct journal *journal)
{
	if (journal->mode != JOURNAL_PLAIN)
		overwrite(journal->out, journal->table + offsetof(struct journal_table_head, size),
		          journal->out->size - journal->table - sizeof(struct journal_table_head));
}

static HOT void reset(struct journal_changes *changes, bool are_known)
{
	while (changes->list) {
		struct journal_link *link = TAKE(changes->list, changes->list->next);

		*link = (struct journal_link){ 0 };
	}
	changes->count = 0;
	buffer_reset(&changes->removed);
	changes->are_known = are_known;
}

void journal_changes_clear(struct journal_changes *changes)
{
	reset(changes, false);
	buffer_clear(&changes->removed);
}

HOT void journal_changes_note(struct journal_changes *changes, struct journal_link *link)
{
	if (!changes->are_known || link->prev)
		return;
	DL_APPEND(changes->list, link);
	changes->count++;
}

HOT void journal_changes_note_all(struct journal_changes *changes)
{
	reset(changes, false);
}

void journal_changes_remove(struct journal_changes *changes, struct journal_link *link,
                            uint64_t key)
{
	if (!changes->are_known)
		return;
	if (link->prev) {
		DL_DELETE(changes->list, link);
		*link = (struct journal_link){ 0 };
		changes->count--;
	}
	SNAPSHOT_PUT(&changes->removed, key, JOURNAL_REMOVED);
	if (changes->removed.failed || changes->removed.size > REMOVED_LIMIT)
		reset(changes, false);
}

HOT bool journal_begin_changes(struct journal *journal, uint64_t id,
                               const struct journal_changes *changes, size_t n_entries)
{
	/* A whole record costs little more than half of one, and ends the need for the others. */
	if (journal_begin_table(journal, id, changes->are_known && changes->count * 2 < n_entries))
		return true;
	buffer_add(journal->out, changes->removed.data, changes->removed.size);
	return false;
}

HOT void journal_changes_saved(struct journal_changes *changes, const struct journal *journal)
{
	if (journal->mode != JOURNAL_PLAIN)
		reset(changes, true);
}
