#include "history/store/catalog.h"

#include <sys/param.h>

#include "history/store/alert_record.h"

/* A run whose next tick is this late is over. If it goes on after all, a summary is split. */
#define SILENCE_USEC USEC_PER_MINUTE

/* To pass all ids that unread files may have, a store leaps to its file count, shifted by this. */
#define RUN_LEAP_SHIFT 24

/* For all runs of a file that is not trusted, since a small block can hold a large layout. */
#define MAX_LAYOUT_BYTES (UINT64_C(32) << 20)

static void remove_run(struct catalog *catalog, struct run *run)
{
	HASH_DEL(catalog->runs, run);
	layout_unref(run->layout);
	free(run);
}

static void clear_lists(struct catalog *catalog)
{
	free(TAKE_PTR(catalog->sets));
	free(TAKE_PTR(catalog->sample_runs));
	free(TAKE_PTR(catalog->alert_runs));
	catalog->n_sets = catalog->n_alert_runs = 0;
}

void catalog_close(struct catalog *catalog)
{
	struct run *run, *next;

	HASH_ITER (hh, catalog->runs, run, next)
		remove_run(catalog, run);
	clear_lists(catalog);
	notes_clear(&catalog->notes);
}

struct run *catalog_find_run(const struct catalog *catalog, uint64_t id, bool of_alerts)
{
	struct run_id key;
	struct run *run;

	memset(&key, 0, sizeof(key));
	key.number = id;
	key.of_alerts = of_alerts;
	HASH_FIND(hh, catalog->runs, &key, sizeof(key), run);
	return run;
}

struct run *catalog_run_of(const struct catalog *catalog, const struct extent *extent)
{
	return catalog_find_run(catalog, extent->id.run, extent->id.kind == KIND_ALERT);
}

static int charge_layout(struct catalog *catalog, const struct layout *layout)
{
	AUTO_CLEAR(buffer) saved = { 0 };

	layout_save(layout, &saved);
	catalog->layout_bytes += saved.size;
	return saved.failed ? -ENOMEM : catalog->layout_bytes > MAX_LAYOUT_BYTES ? -E2BIG : 0;
}

/* Fills in what only a record's data says. */
static int identify(struct catalog *catalog, struct run *run, const struct record *record,
                    const struct buffer *data, struct block_reader **reader)
{
	const struct block_head *head;
	struct stored_alert alert = { .set = "", .epoch = "" };
	int r;

	if (record->kind == KIND_ALERT) {
		r = alert_record_decode(record, data, &alert);
	} else {
		r = *reader ? 0 : block_reader_new(reader);
		if (r == 0)
			r = block_reader_open(*reader, data->data, data->size, &head);
		if (r == 0 && catalog->folder->owner.read_only)
			r = charge_layout(catalog, head->layout);
		if (r == 0)
			run->layout = layout_ref(head->layout);
	}
	if (r < 0)
		return r;
	snprintf(run->epoch, EPOCH_SIZE, "%s", run->layout ? run->layout->epoch : alert.epoch);
	run->set = notes_get_set(&catalog->notes, run->layout ? run->layout->set : alert.set);
	return run->set ? 0 : -ENOMEM;
}

/* It adds none if the extent cannot be read. */
static int add_run(struct catalog *catalog, struct segment *segment, const struct extent *extent,
                   struct block_reader **reader)
{
	AUTO_CLEAR(buffer) data = { 0 };
	struct record record;
	struct run *run;
	int r;

	folder_use(catalog->folder, segment);
	r = segment_read(segment, extent, 0, 0, &record, &data);
	if (r <= 0)
		return r;
	run = calloc(1, sizeof(*run));
	if (!run)
		return -ENOMEM;
	run->id = (struct run_id){ extent->id.run, extent->id.kind == KIND_ALERT };
	run->clock = extent->clock;
	r = identify(catalog, run, &record, &data, reader);
	if (r == 0)
		HASH_ADD(hh, catalog->runs, id, sizeof(run->id), run);
	if (HASH_ADDED(run))
		return 0;
	layout_unref(run->layout);
	free(run);
	if (r != -EBADMSG)
		return r ?: -ENOMEM;
	segment_mark_damaged(segment);
	return 0;
}

static int add_runs(struct catalog *catalog, bool *added, struct error *error)
{
	AUTO(block_reader) reader = NULL;

	for (size_t i = 0; i < catalog->folder->n_segments; i++) {
		struct segment *segment = catalog->folder->segments[i];

		for (struct extent *e = segment->contents.extents; e; e = e->hh.next) {
			int r;

			catalog->notes.last_run = MAX(catalog->notes.last_run, e->id.run);
			if (catalog_run_of(catalog, e))
				continue;
			r = add_run(catalog, segment, e, &reader);
			*added = true;
			if (r < 0)
				return segment_error(segment, "read", r, error);
		}
	}
	return 0;
}

static bool has_records(const struct run *run)
{
	for (size_t kind = 0; kind <= KIND_ALERT; kind++)
		if (run->ranges[kind].n_samples > 0)
			return true;
	return false;
}

static void measure_runs(struct catalog *catalog)
{
	struct run *run, *next;

	for (run = catalog->runs; run; run = run->hh.next) {
		memset(run->ranges, 0, sizeof(run->ranges));
		memset(run->first_segments, 0, sizeof(run->first_segments));
	}
	for (size_t i = 0; i < catalog->folder->n_segments; i++) {
		const struct segment *segment = catalog->folder->segments[i];

		for (const struct extent *e = segment->contents.extents; e; e = e->hh.next) {
			run = catalog_run_of(catalog, e);
			if (!run)
				continue;
			sample_range_extend(&run->ranges[e->id.kind], &e->range);
			if (e->id.kind < TIER_COUNT && !run->first_segments[e->id.kind])
				run->first_segments[e->id.kind] = segment;
		}
	}
	HASH_ITER (hh, catalog->runs, run, next)
		if (!has_records(run))
			remove_run(catalog, run);
}

/* The end of its newest record. */
static uint64_t run_until_usec(const struct run *run)
{
	uint64_t until_usec = 0;

	for (size_t kind = 0; kind <= KIND_ALERT; kind++)
		until_usec = MAX(until_usec, run->ranges[kind].until_usec);
	return until_usec;
}

static uint64_t run_last_seq(const struct run *run)
{
	uint64_t seq = 0;

	for (size_t kind = 0; kind <= KIND_ALERT; kind++)
		seq = MAX(seq, run->ranges[kind].last_seq);
	return seq;
}

static bool has_damaged_segment(const struct folder *folder, uint64_t number)
{
	for (size_t i = 0; i < folder->n_segments; i++)
		if (folder->segments[i]->number == number)
			return folder->segments[i]->state == SEGMENT_DAMAGED;
	return false;
}

static int update_notes(struct catalog *catalog)
{
	struct notes *notes = &catalog->notes;

	for (struct set_notes *set = notes->sets; set; set = set->hh.next)
		set->has_records = false;
	for (size_t i = 0; i < notes->n_boots; i++)
		notes->boots[i].has_records = false;
	for (struct run *run = catalog->runs; run; run = run->hh.next) {
		run->set->has_records = true;
		if (notes_see_time(notes, run->clock, run_until_usec(run), true) < 0)
			return -ENOMEM;
	}
	for (size_t i = notes->n_damaged; i-- > 0;)
		if (!has_damaged_segment(catalog->folder, notes->damage[i].number)) {
			notes->damage[i] = notes->damage[--notes->n_damaged];
			notes->changed = true;
		}
	return 0;
}

/* Whether a damaged file of that tier is older than all that the runs have of it. */
static bool begins_after_damage(const struct folder *folder, struct run *const *runs, size_t n_runs,
                                enum tier tier)
{
	const struct segment *first = NULL;

	for (size_t i = 0; !first && i < n_runs; i++)
		first = runs[i]->first_segments[tier];
	for (size_t i = 0; i < folder->n_segments && folder->segments[i] != first; i++)
		if (folder->segments[i]->type == tier &&
		    folder->segments[i]->state == SEGMENT_DAMAGED)
			return true;
	return false;
}

static bool starts_first(const struct run *run, enum tier tier)
{
	for (enum tier other = 0; other < TIER_COUNT; other++)
		if (other != tier && run->ranges[other].n_samples > 0 &&
		    run->ranges[other].first_seq <= run->ranges[tier].first_seq)
			return false;
	return true;
}

static bool has_older_summaries(const struct run *run)
{
	for (enum tier tier = TIER_MINUTES; tier < TIER_COUNT; tier++)
		if (run->ranges[tier].n_samples > 0 &&
		    (run->ranges[TIER_TICKS].n_samples == 0 ||
		     run->ranges[tier].first_seq < run->ranges[TIER_TICKS].first_seq))
			return true;
	return false;
}

/* Whether its first ticks seem to be in the part of a file that cannot be read. */
static bool begins_in_damage(const struct run *run)
{
	const struct segment *first = run->first_segments[TIER_TICKS];

	return first && first->state == SEGMENT_DAMAGED && run->set->tick_limit == LIMIT_START &&
	       run->ranges[TIER_TICKS].first_seq > 1;
}

static void list_set(struct catalog *catalog, struct run *const *runs, size_t n_runs,
                     struct history_run *listed)
{
	struct stored_set *set = &catalog->sets[catalog->n_sets++];
	const struct set_notes *notes = runs[0]->set;
	bool lost_ticks = begins_after_damage(catalog->folder, runs, n_runs, TIER_TICKS) ||
	                  begins_in_damage(runs[0]);

	for (size_t i = 0; i < n_runs; i++) {
		listed[i] =
		        (struct history_run){ runs[i]->id.number, runs[i]->layout, runs[i]->clock };
		memcpy(listed[i].tiers, runs[i]->ranges, sizeof(listed[i].tiers));
	}
	*set = (struct stored_set){ notes->name, notes->keep_usec,  listed,
		                    n_runs,      notes->tick_limit, notes->limit };
	if (lost_ticks)
		set->tick_limit = LIMIT_DAMAGE;
	if ((lost_ticks && !has_older_summaries(runs[0])) ||
	    (begins_after_damage(catalog->folder, runs, n_runs, TIER_HOURS) &&
	     (runs[0]->ranges[TIER_HOURS].n_samples == 0 ||
	      runs[0]->ranges[TIER_HOURS].first_seq > 1)))
		set->limit = LIMIT_DAMAGE;
}

static int by_id(const struct run *a, const struct run *b)
{
	return (a->id.number > b->id.number) - (a->id.number < b->id.number);
}

static int by_set_and_id(const void *a, const void *b)
{
	const struct run *left = *(struct run *const *)a, *right = *(struct run *const *)b;

	return strcmp(left->set->name, right->set->name) ?: by_id(left, right);
}

static int make_lists(struct catalog *catalog)
{
	size_t n = HASH_COUNT(catalog->runs) + 1, n_runs = 0;
	AUTO_FREE struct run **runs = calloc(n, sizeof(struct run *));

	catalog->sets = calloc(HASH_COUNT(catalog->notes.sets) + 1, sizeof(*catalog->sets));
	catalog->sample_runs = calloc(n, sizeof(*catalog->sample_runs));
	catalog->alert_runs = calloc(n, sizeof(*catalog->alert_runs));
	if (!runs || !catalog->sets || !catalog->sample_runs || !catalog->alert_runs)
		return -ENOMEM;
	for (struct run *run = catalog->runs; run; run = run->hh.next)
		if (run->id.of_alerts)
			catalog->alert_runs[catalog->n_alert_runs++] =
			        (struct alert_run){ run->id.number, run->set->name, run->epoch,
				                    run->clock, run->ranges[KIND_ALERT] };
		else
			runs[n_runs++] = run;
	qsort(runs, n_runs, sizeof(struct run *), by_set_and_id);
	for (size_t i = 0, first = 0; i < n_runs; i++) {
		runs[i]->is_last = i + 1 == n_runs || runs[i + 1]->set != runs[i]->set;
		if (!runs[i]->is_last)
			continue;
		list_set(catalog, runs + first, i + 1 - first, catalog->sample_runs + first);
		first = i + 1;
	}
	return 0;
}

int catalog_update(struct catalog *catalog, struct error *error)
{
	bool added = false;
	int r;

	if (catalog->n_changes == catalog->folder->owner.n_changes)
		return 0;
	r = add_runs(catalog, &added, error);
	if (added)
		HASH_SORT(catalog->runs, by_id);
	clear_lists(catalog);
	measure_runs(catalog);
	if (make_lists(catalog) < 0 ||
	    (!catalog->folder->owner.read_only && update_notes(catalog) < 0))
		return error_no_memory(error);
	if (r == 0)
		catalog->n_changes = catalog->folder->owner.n_changes;
	return r;
}

/* From the newest file that has any. */
static int load_notes(struct catalog *catalog, struct error *error)
{
	AUTO_CLEAR(buffer) text = { 0 };

	for (size_t i = catalog->folder->n_segments; i-- > 0;) {
		struct segment *segment = catalog->folder->segments[i];
		int r;

		if (segment->type != SEGMENT_NOTES)
			continue;
		folder_use(catalog->folder, segment);
		r = segment_read_notes(segment, &text);
		if (r == 0)
			continue;
		if (r > 0)
			r = notes_parse(&catalog->notes, &text);
		if (r != -EBADMSG)
			return r < 0 ? segment_error(segment, "read", r, error) : 0;
		segment_mark_damaged(segment);
	}
	return 0;
}

int catalog_open(struct catalog *catalog, struct folder *folder, struct error *error)
{
	int r;

	catalog->folder = folder;
	folder->owner.n_changes++;
	r = load_notes(catalog, error);
	if (r < 0)
		return r;
	for (size_t i = 0; folder->path && i < folder->n_segments; i++) {
		struct segment *segment = folder->segments[i];

		if (segment->state == SEGMENT_SOUND &&
		    notes_find_damage(&catalog->notes, segment->number))
			segment_mark_damaged(segment);
		/* It may be read again one day, by a newer version say, and has runs of its own. */
		if (segment->state != SEGMENT_SOUND)
			catalog->notes.last_run =
			        MAX(catalog->notes.last_run, folder->last_number << RUN_LEAP_SHIFT);
	}
	return catalog_update(catalog, error);
}

const struct run *catalog_last_run(const struct catalog *catalog, const char *set, bool of_alerts)
{
	const struct set_notes *notes = notes_find_set(&catalog->notes, set);
	const struct run *last = NULL;

	for (const struct run *run = catalog->runs; run; run = run->hh.next)
		if (run->set == notes && run->id.of_alerts == of_alerts)
			last = run;
	return last;
}

uint64_t catalog_last_seq(const struct catalog *catalog, const char *set, const char *epoch,
                          bool of_alerts)
{
	const struct set_notes *notes = notes_find_set(&catalog->notes, set);
	const struct dropped *dropped;
	uint64_t seq;

	if (!notes)
		return 0;
	dropped = of_alerts ? &notes->alert : &notes->tick;
	seq = strcmp(dropped->epoch, epoch) == 0 ? dropped->seq : 0;
	for (const struct run *run = catalog->runs; run; run = run->hh.next)
		if (run->set == notes && run->id.of_alerts == of_alerts &&
		    strcmp(run->epoch, epoch) == 0)
			seq = MAX(seq, run_last_seq(run));
	return seq;
}

bool catalog_run_has_ended(const struct catalog *catalog, const struct run *run, int64_t now_usec)
{
	const struct notes *notes = &catalog->notes;

	return !run->is_last || run->clock.boot != notes->boots[notes->n_boots - 1].id ||
	       notes_time(notes, run->clock, now_usec) >
	               run_until_usec(run) + 2 * run->layout->interval_usec + SILENCE_USEC;
}

static void note_change(struct catalog *catalog)
{
	catalog->notes.changed = true;
	catalog->folder->owner.n_changes++;
}

int catalog_set_keep(struct catalog *catalog, const char *name, uint64_t keep_usec)
{
	struct set_notes *set;

	if (keep_usec == 0)
		return 0;
	set = notes_get_set(&catalog->notes, name);
	if (!set)
		return -ENOMEM;
	set->in_use = true;
	if (TAKE(set->keep_usec, keep_usec) != keep_usec)
		note_change(catalog);
	return 0;
}

void catalog_note_drop(struct catalog *catalog, const struct extent *extent, uint64_t time_usec,
                       enum history_limit why)
{
	const struct run *run = catalog_run_of(catalog, extent);
	uint64_t kind = extent->id.kind;

	if (!run || extent->first_until_usec > time_usec)
		return;
	if (kind == TIER_TICKS && TAKE(run->set->tick_limit, why) != why)
		note_change(catalog);
	if (kind < TIER_COUNT && starts_first(run, (enum tier)kind) &&
	    TAKE(run->set->limit, why) != why)
		note_change(catalog);
	if (extent->range.until_usec <= time_usec && extent->range.last_seq == run_last_seq(run) &&
	    run == catalog_last_run(catalog, run->set->name, run->id.of_alerts)) {
		struct dropped *dropped = run->id.of_alerts ? &run->set->alert : &run->set->tick;

		memcpy(dropped->epoch, run->epoch, EPOCH_SIZE);
		dropped->seq = extent->range.last_seq;
		note_change(catalog);
	}
}

void catalog_keep_limits(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->n_sets; i++) {
		struct set_notes *set = notes_find_set(&catalog->notes, catalog->sets[i].name);

		set->tick_limit = catalog->sets[i].tick_limit;
		set->limit = catalog->sets[i].limit;
	}
	note_change(catalog);
}

static int put_notes(struct segment *segment, void *notes)
{
	return notes_put(notes, segment->database);
}

static bool has_notes_file(const struct folder *folder)
{
	for (size_t i = folder->n_segments; i-- > 0;)
		if (folder->segments[i]->type == SEGMENT_NOTES)
			return folder->segments[i]->state == SEGMENT_SOUND;
	return false;
}

int catalog_save_notes(struct catalog *catalog, bool urgent, struct error *error)
{
	struct folder *folder = catalog->folder;
	int r;

	catalog->notes.changed |= catalog->notes.sets && !has_notes_file(folder);
	if (!catalog->notes.changed)
		return 0;
	r = catalog_update(catalog, error);
	if (r < 0)
		return r;
	notes_prune(&catalog->notes);
	r = folder_append(folder, SEGMENT_NOTES, put_notes, &catalog->notes, urgent, error);
	if (r < 0)
		return r;
	catalog->notes.changed = false;
	/* They change seldom, so their file keeps no log. */
	for (size_t i = 0; i < folder->n_segments; i++)
		if (folder->segments[i]->type == SEGMENT_NOTES)
			segment_close(folder->segments[i]);
	return 0;
}
