/*
 * Saves a state as what has changed since it was last saved, so that idle rows cost nothing.
 *
 * A record is a whole state, in sections, except for its tables. A table is a run of entries, such
 * as rows, directly within a section. A record has either all of a table's entries, or those that
 * have changed. Replaying the records from a whole one on gives the bytes that a plain save would
 * have written, so no decoder knows of any of this.
 *
 *   record = FIRST_TABLE sections
 *   table  = ID IS_WHOLE SIZE NEXT_TABLE { entry }
 *   entry  = KEY SIZE bytes | KEY JOURNAL_REMOVED
 *
 * FIRST_TABLE and NEXT_TABLE are offsets in the record, or 0. An entry with a new key comes last.
 */
#pragma once

#include "base/snapshot.h"

#define JOURNAL_REMOVED UINT64_MAX

struct journal_table_head {
	uint64_t id, is_whole, size, next;
};

enum journal_mode {
	/* Not a record, but the state as the decoders read it. What is unsaved stays so. */
	JOURNAL_PLAIN,
	JOURNAL_WHOLE,
	JOURNAL_CHANGES,
};

/* For JOURNAL_PLAIN, { out } will do. */
struct journal {
	struct buffer *out;
	enum journal_mode mode;
	/* Some table has only its changes, so the record needs those before it. */
	bool is_partial;
	/* Where the offset of the next table goes, and where the present one begins. */
	size_t link, table;
};

/* Begins a record in an empty buffer. */
struct journal journal_begin(struct buffer *out, enum journal_mode mode);

/*
 * Returns whether to write every entry. That is so anyway unless `can_be_partial`, which says that
 * the caller knows what has changed since the record before.
 */
bool journal_begin_table(struct journal *journal, uint64_t id, bool can_be_partial);
void journal_end_table(struct journal *journal);

/* End it with the result. */
static inline size_t journal_begin_entry(struct journal *journal, uint64_t key)
{
	if (journal->mode != JOURNAL_PLAIN)
		SNAPSHOT_PUT(journal->out, key, 0);
	return journal->out->size;
}

static inline void journal_end_entry(struct journal *journal, size_t entry)
{
	if (journal->mode != JOURNAL_PLAIN)
		snapshot_end_section(journal->out, entry);
}

/* In each object that is an entry. Start from { 0 }. */
struct journal_link {
	struct journal_link *prev, *next;
};

/* Which of a table's entries have changed. Start from { 0 }, which stands for all. */
struct journal_changes {
	bool are_known;
	struct journal_link *list;
	size_t count;
	/* Keys. */
	struct buffer removed;
};

void journal_changes_clear(struct journal_changes *changes);

/* Note new entries in the order that they have in the table. */
void journal_changes_note(struct journal_changes *changes, struct journal_link *link);
void journal_changes_note_all(struct journal_changes *changes);
void journal_changes_remove(struct journal_changes *changes, struct journal_link *link,
                            uint64_t key);

/* As journal_begin_table(). If it returns false, write the entries of changes->list. */
bool journal_begin_changes(struct journal *journal, uint64_t id,
                           const struct journal_changes *changes, size_t n_entries);

/* Once all tables that go by these changes are in the record. */
void journal_changes_saved(struct journal_changes *changes, const struct journal *journal);
