/*
 * The parts of a store, each of which uses only those before it:
 *
 *   database, contents, segment   one file: its SQL, its records, its state
 *   folder                        all files, and whether a write fits
 *   notes, catalog                the sets and runs that they hold
 *   summaries, packing            what is made of old records
 *   removal, expiry, room         what goes, for `keep` and for `store-max`
 *   intake                        what comes in
 */
#include "history/store.h"

#include <sys/param.h>

#include "history/store/alert_record.h"
#include "history/store/expiry.h"
#include "history/store/intake.h"
#include "history/store/packing.h"
#include "history/store/removal.h"
#include "history/store/room.h"
#include "history/store/summaries.h"

/* Of CPU time, for a file that is not trusted. An honest one takes under a second. */
#define OPEN_LIMIT_USEC (10 * USEC_PER_SEC)

/* Saved history up to this size is checked at once, and more as it is read. */
#define VERIFY_LIMIT_BYTES (UINT64_C(64) << 20)

/* Some damage only hides rows, so a store reads one of its files in full this often. */
#define VERIFY_EVERY_USEC USEC_PER_HOUR

struct history_store {
	struct folder folder;
	struct catalog catalog;
	struct intake intake;
	/* Of the last alert that was read. */
	struct buffer alert_data;
	/* For checking the blocks of a file that is not trusted. */
	struct block_reader *reader;
	/* It has seen time pass, which the notes should have before it closes. */
	bool maintained;
	/* An uptime, or 0 before the first maintenance. */
	int64_t next_verify_usec;
};

static struct history_store *store_new(history_notice_fn notice, void *userdata)
{
	struct history_store *store = calloc(1, sizeof(*store));

	if (store)
		store->folder = (struct folder){ .owner = { notice, userdata }, .fd = -1 };
	return store;
}

void history_store_close(struct history_store *store)
{
	if (!store)
		return;
	store->catalog.notes.changed |= store->maintained;
	if (store->maintained && folder_scan(&store->folder, NULL) == 0)
		catalog_save_notes(&store->catalog, true, NULL);
	intake_clear(&store->intake);
	catalog_close(&store->catalog);
	folder_clear(&store->folder);
	buffer_clear(&store->alert_data);
	block_reader_free(store->reader);
	free(store);
}

int history_store_open(const char *folder, uint64_t max_bytes, history_notice_fn notice,
                       void *userdata, struct history_store **ret, struct error *error)
{
	AUTO(history_store) store = store_new(notice, userdata);
	int r;

	if (!store)
		return error_no_memory(error);
	r = folder_open(&store->folder, folder, error)
	            ?: catalog_open(&store->catalog, &store->folder, error);
	if (r < 0)
		return r;
	history_store_set_max(store, max_bytes);
	*ret = TAKE_PTR(store);
	return 0;
}

static int explain(const struct segment *segment, int r, struct error *error)
{
	switch (r) {
	case -ENOMSG:
	case -EMEDIUMTYPE:
		return error_set(error, r, "%s is not a file of counterd's history", segment->path);
	case -EPROTO:
		return error_set(
		        error, r,
		        "%s is from a newer version of counterd; read it with that version",
		        segment->path);
	case -EBADMSG:
		return error_set(error, r, "%s is damaged or cut short; copy or save it again",
		                 segment->path);
	default:
		return segment_error(segment, "read", r, error);
	}
}

/* What would be a notice for one file among many is an error for the only one. */
static int load_saved_file(struct segment *segment, struct error *error)
{
	history_notice_fn notice = TAKE_PTR(segment->owner->notice);
	int r = segment_load(segment) ?: segment->failure;

	if (r == 0 &&
	    (segment->state == SEGMENT_DAMAGED || segment->file_bytes <= VERIFY_LIMIT_BYTES))
		r = segment_verify(segment);
	segment->owner->notice = notice;
	if (r < 0)
		return explain(segment, r, error);
	if (!database_is_standalone(segment->path))
		return error_set(error, -EMEDIUMTYPE,
		                 "%s is only a part of a store; name its folder", segment->path);
	return 0;
}

/* A folder of which nothing can be read is an error too. */
static int check_copy(struct folder *folder, struct error *error)
{
	const struct segment *last;
	struct error why;
	int r = 0;

	if (folder_bytes(folder) <= VERIFY_LIMIT_BYTES)
		for (size_t i = 0; r == 0 && i < folder->n_segments; i++)
			r = folder_verify(folder, folder->segments[i], error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < folder->n_segments; i++)
		if (folder->segments[i]->failure == 0)
			return 0;
	if (folder->n_segments == 0)
		return error_set(error, -ENOMSG, "%s is a folder with no history of counterd in it",
		                 folder->path);
	last = folder->segments[folder->n_segments - 1];
	explain(last, last->failure, &why);
	return error_set(error, last->failure, "no file of history in %s can be read: %s",
	                 folder->path, why.message);
}

int history_store_open_file(const char *path, history_notice_fn notice, void *userdata,
                            struct history_store **ret, struct error *error)
{
	AUTO(history_store) store = store_new(notice, userdata);
	struct folder *folder;
	int r;

	if (!store || block_reader_new(&store->reader) < 0)
		return error_no_memory(error);
	folder = &store->folder;
	folder->owner.deadline_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID) + OPEN_LIMIT_USEC;
	r = folder_open_copy(folder, path, error);
	if (r == 0)
		r = folder->path ? check_copy(folder, error)
		                 : load_saved_file(folder->segments[0], error);
	if (r == 0)
		r = catalog_open(&store->catalog, folder, error);
	if (r < 0)
		return r;
	folder->owner.deadline_usec = 0;
	*ret = TAKE_PTR(store);
	return 0;
}

/* Before any writing: others may have changed the folder. */
static int refresh(struct history_store *store, struct error *error)
{
	if (store->folder.owner.read_only)
		return error_set(error, -EROFS, "saved history cannot be changed");
	return folder_scan(&store->folder, error) ?: catalog_update(&store->catalog, error);
}

/* After any writing, whatever its outcome. */
static int settle(struct history_store *store, int r, struct error *error)
{
	int updated = catalog_update(&store->catalog, r < 0 ? NULL : error);

	return r < 0 ? r : updated ?: r;
}

void history_store_set_max(struct history_store *store, uint64_t max_bytes)
{
	store->folder.max_bytes = MAX(max_bytes, HISTORY_STORE_MIN_BYTES);
	/* If this fails, the next commit meets the same failure and tells of it. */
	if (!folder_fits(&store->folder, 0) && refresh(store, NULL) == 0)
		settle(store, room_make(&store->catalog, 0, NULL), NULL);
}

int history_store_set_keep(struct history_store *store, const char *set, uint64_t keep_usec)
{
	return catalog_set_keep(&store->catalog, set, keep_usec)
	               ?: catalog_update(&store->catalog, NULL);
}

/* What is passed over goes by the catalog, so that must be whole before the first is added. */
static int begin_adding(struct history_store *store, struct error *error)
{
	return store->intake.n_cursors > 0 ? 0 : refresh(store, error);
}

static int end_adding(struct history_store *store, int r, const char *set, struct error *error)
{
	if (r == -EMSGSIZE)
		return error_set(
		        error, r,
		        "a tick of set %s is too large to store; raise store-max, or lower "
		        "max-rows",
		        set);
	if (r < 0) {
		intake_clear(&store->intake);
		return error_set(error, r, "cannot store set %s: %s", set, strerror(-r));
	}
	return intake_is_full(&store->intake, &store->folder) ? history_store_commit(store, error)
	                                                      : 0;
}

int history_store_add(struct history_store *store, const struct sample *tick, struct error *error)
{
	return begin_adding(store, error)
	               ?: end_adding(store, intake_add_tick(&store->intake, &store->catalog, tick),
	                             tick->layout->set, error);
}

int history_store_add_alert(struct history_store *store, const struct stored_alert *alert,
                            struct error *error)
{
	return begin_adding(store, error)
	               ?: end_adding(store,
	                             intake_add_alert(&store->intake, &store->catalog, alert),
	                             alert->set, error);
}

int history_store_commit(struct history_store *store, struct error *error)
{
	int r = refresh(store, error);

	if (r == 0)
		r = room_make(&store->catalog, 0, error);
	if (r == 0)
		r = intake_commit(&store->intake, &store->catalog, error);
	intake_clear(&store->intake);
	return settle(store, r, error);
}

static int verify_step(struct history_store *store, int64_t now_usec, struct error *error)
{
	struct folder *folder = &store->folder;
	bool is_first = store->next_verify_usec == 0;

	if (!is_first && now_usec < store->next_verify_usec)
		return 0;
	store->next_verify_usec = now_usec + (int64_t)VERIFY_EVERY_USEC;
	for (size_t i = folder->n_segments; !is_first && i-- > 0;)
		if (folder->segments[i]->state == SEGMENT_SOUND && !folder->segments[i]->verified)
			return folder_verify(folder, folder->segments[i], error) ?: 1;
	return 0;
}

static int maintain(struct history_store *store, int64_t now_usec, struct error *error)
{
	struct catalog *catalog = &store->catalog;
	int r = expiry_step(catalog, now_usec, error);

	if (r == 0)
		r = room_make(catalog, 0, error);
	if (r == 0)
		r = summaries_step(catalog, now_usec, error);
	if (r == 0)
		r = packing_step(catalog, now_usec, error);
	if (r == 0)
		r = removal_vacuum_step(catalog->folder, error);
	if (r == 0)
		r = verify_step(store, now_usec, error);
	if (r == 0 && catalog->folder->n_segments > 0)
		r = catalog_save_notes(catalog, false, error);
	return r;
}

int history_store_maintain(struct history_store *store, struct wall_clock clock, uint64_t now_usec,
                           struct error *error)
{
	struct catalog *catalog = &store->catalog;
	size_t n_damaged;
	int r;

	r = refresh(store, error);
	if (r < 0)
		return r;
	if (notes_see_time(&catalog->notes, clock, now_usec, false) < 0)
		return error_no_memory(error);
	store->maintained = store->folder.n_segments > 0;
	store->folder.wanted_bytes = 0;
	n_damaged = store->folder.owner.n_damaged;

	r = maintain(store, notes_uptime(&catalog->notes, clock, now_usec), error);
	if (r == -EDQUOT && store->folder.wanted_bytes > 0)
		r = room_make(catalog, store->folder.wanted_bytes, error) ?: 1;
	/* That file has had its notice, and is passed over from now on. */
	if (r == -EBADMSG && store->folder.owner.n_damaged > n_damaged)
		r = 1;
	return settle(store, r, error);
}

int history_store_update_lists(struct history_store *store, struct error *error)
{
	return catalog_update(&store->catalog, error);
}

const struct stored_set *history_store_set_at(struct history_store *store, size_t index)
{
	return index < store->catalog.n_sets ? &store->catalog.sets[index] : NULL;
}

const struct stored_set *history_store_find_set(struct history_store *store, const char *name)
{
	for (size_t i = 0; i < store->catalog.n_sets; i++)
		if (strcmp(store->catalog.sets[i].name, name) == 0)
			return &store->catalog.sets[i];
	return NULL;
}

static bool same_layout(const struct layout *a, const struct layout *b)
{
	AUTO_CLEAR(buffer) left = { 0 };
	AUTO_CLEAR(buffer) right = { 0 };

	layout_save(a, &left);
	layout_save(b, &right);
	return !left.failed && left.size == right.size &&
	       memcmp(left.data, right.data, left.size) == 0;
}

/* Anyone can compute a checksum, so a block may not be what its record says. */
static int check_block(struct block_reader *reader, const struct run *run,
                       const struct record *record, const struct buffer *block)
{
	const struct block_head *head;
	int r = block_reader_open(reader, block->data, block->size, &head);

	if (r < 0)
		return r;
	if (head->tier != record->kind ||
	    memcmp(&head->range, &record->range, sizeof(record->range)) != 0 ||
	    !same_layout(head->layout, run->layout))
		return -EBADMSG;
	return 0;
}

int history_store_read(struct history_store *store, const char *set, uint64_t run, enum tier tier,
                       uint64_t seq, uint64_t time_usec, struct buffer *out, struct error *error)
{
	const struct run *found = catalog_find_run(&store->catalog, run, false);
	struct segment *segment;
	struct record record;
	int r;

	if (!found || strcmp(found->set->name, set) != 0)
		return 0;
	while ((r = folder_read(&store->folder, run, tier, seq, time_usec, &record, out, &segment,
	                        error)) > 0) {
		r = store->reader ? check_block(store->reader, found, &record, out) : 0;
		if (r != -EBADMSG)
			return r < 0 ? segment_error(segment, "read", r, error) : 1;
		segment_mark_damaged(segment);
		seq = record.range.last_seq + 1;
	}
	return r;
}

const struct alert_run *history_store_alert_run_at(struct history_store *store, size_t index)
{
	return index < store->catalog.n_alert_runs ? &store->catalog.alert_runs[index] : NULL;
}

int history_store_read_alert(struct history_store *store, uint64_t run, uint64_t number,
                             uint64_t time_usec, struct stored_alert *ret, struct error *error)
{
	struct segment *segment;
	struct record record;
	int r;

	while ((r = folder_read(&store->folder, run, KIND_ALERT, number, time_usec, &record,
	                        &store->alert_data, &segment, error)) > 0) {
		if (alert_record_decode(&record, &store->alert_data, ret) == 0)
			break;
		segment_mark_damaged(segment);
		number = record.range.last_seq + 1;
	}
	return r;
}

int history_store_read_last_alert(struct history_store *store, uint64_t run, uint64_t firing,
                                  struct stored_alert *ret, struct error *error)
{
	struct segment *segment;
	struct record record;
	int r;

	r = folder_read_firing(&store->folder, run, firing, &record, &store->alert_data, &segment,
	                       error);
	if (r > 0 && alert_record_decode(&record, &store->alert_data, ret) < 0) {
		segment_mark_damaged(segment);
		return 0;
	}
	return r;
}

uint64_t history_store_bytes(const struct history_store *store)
{
	return folder_bytes(&store->folder);
}
