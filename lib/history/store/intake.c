#include "history/store/intake.h"

#include <sys/param.h>

#include "base/array.h"
#include "history/store/alert_record.h"
#include "history/store/room.h"

#define MAX_TRANSACTION_BYTES (UINT64_C(256) << 10)
#define MAX_BLOCK_NUMBERS (UINT64_C(1) << 17)

struct intake_cursor {
	const struct set_notes *set;
	bool of_alerts;
	char epoch[EPOCH_SIZE];
	uint64_t last_seq;
	/* The run that goes on, or 0. */
	uint64_t run;
	uint64_t generation;
	struct wall_clock clock;
};

struct intake_record {
	struct record record;
	size_t offset;
	bool needs_packing;
};

/* The records from `first` to before `end` that belong in one type of file. */
struct transaction {
	const struct intake *intake;
	unsigned type;
	size_t first, end;
};

void intake_clear(struct intake *intake)
{
	free(intake->cursors);
	block_writer_free(intake->writer);
	free(intake->records);
	buffer_clear(&intake->data);
	*intake = (struct intake){ 0 };
}

static struct intake_cursor *get_cursor(struct intake *intake, struct catalog *catalog,
                                        const char *name, const char *epoch, bool of_alerts)
{
	struct set_notes *set = notes_get_set(&catalog->notes, name);
	struct intake_cursor *cursor;
	const struct run *run;
	bool is_first = true;

	if (!set)
		return NULL;
	set->in_use = true;
	for (size_t i = intake->n_cursors; i-- > 0;) {
		cursor = &intake->cursors[i];
		if (cursor->set != set || cursor->of_alerts != of_alerts)
			continue;
		if (strcmp(cursor->epoch, epoch) == 0)
			return cursor;
		is_first = false;
	}
	if (ARRAY_RESERVE(intake->cursors, intake->cursors_capacity, intake->n_cursors + 1) < 0)
		return NULL;
	cursor = &intake->cursors[intake->n_cursors++];
	*cursor = (struct intake_cursor){
		.set = set,
		.of_alerts = of_alerts,
		.last_seq = catalog_last_seq(catalog, name, epoch, of_alerts),
	};
	snprintf(cursor->epoch, EPOCH_SIZE, "%s", epoch);
	run = is_first ? catalog_last_run(catalog, name, of_alerts) : NULL;
	if (run && strcmp(run->epoch, epoch) == 0) {
		cursor->run = run->id.number;
		cursor->generation = run->layout ? run->layout->generation : 0;
		cursor->clock = run->clock;
	}
	return cursor;
}

static bool continues(const struct intake_cursor *cursor, uint64_t generation,
                      struct wall_clock clock)
{
	return cursor->run > 0 && cursor->generation == generation &&
	       wall_clock_equal(cursor->clock, clock);
}

static void begin_run(struct intake_cursor *cursor, struct notes *notes, uint64_t generation,
                      struct wall_clock clock)
{
	cursor->run = ++notes->last_run;
	cursor->generation = generation;
	cursor->clock = clock;
	notes->changed = true;
}

/* Its data is the last that was appended. */
static int add_record(struct intake *intake, const struct record *record, bool needs_packing)
{
	if (intake->data.failed ||
	    ARRAY_RESERVE(intake->records, intake->records_capacity, intake->n_records + 1) < 0)
		return -ENOMEM;
	intake->records[intake->n_records++] =
	        (struct intake_record){ *record, intake->data.size - record->size, needs_packing };
	return 0;
}

static int end_block(struct intake *intake)
{
	const struct block_head *head = intake->writer ? block_writer_head(intake->writer) : NULL;
	const struct intake_cursor *cursor;
	size_t start = intake->data.size;
	struct record record;
	bool small;
	int r;

	intake->n_numbers = 0;
	if (!head)
		return 0;
	cursor = &intake->cursors[intake->writing];
	record = (struct record){ 0, cursor->run, TIER_TICKS, cursor->clock, head->range };
	small = !block_writer_is_full(intake->writer);
	r = block_writer_take(intake->writer, small, &intake->data);
	record.size = intake->data.size - start;
	return r < 0 ? r : add_record(intake, &record, small);
}

/* Of the rows that `changed` lists or, with NULL, of all. */
static uint64_t count_numbers(const struct sample *tick, const struct sample_changes *changed)
{
	const struct layout *layout = tick->layout;
	size_t n_rows = sample_n_listed(tick, changed);
	uint64_t count = n_rows * layout->n_events;

	for (size_t r = 0; layout->has_breakdowns && r < n_rows; r++)
		for (size_t i = 0; i < layout->n_events; i++) {
			const struct breakdown *breakdown =
			        tick->rows[sample_listed_index(changed, r)].values[i].breakdown;

			count += breakdown ? breakdown->n_parts + breakdown->n_buckets : 0;
		}
	return count;
}

/* A large tick has a block to itself, so that refusing it costs no other. */
static int add_alone(struct intake *intake, const struct folder *folder, const struct sample *tick)
{
	size_t start = intake->data.size;
	int r = block_writer_add(intake->writer, TIER_TICKS, tick) ?: end_block(intake);

	if (r == 0 && intake->data.size - start > folder_largest_record(folder)) {
		intake->n_records--;
		r = -E2BIG;
	}
	if (r != -E2BIG)
		return r;
	intake->data.size = start;
	return -EMSGSIZE;
}

int intake_add_tick(struct intake *intake, struct catalog *catalog, const struct sample *tick)
{
	const struct layout *layout = tick->layout;
	struct intake_cursor *cursor =
	        get_cursor(intake, catalog, layout->set, layout->epoch, false);
	/* A backlog must not make blocks that are too large for a small folder. */
	uint64_t most = MIN(folder_share(catalog->folder) / 4, MAX_BLOCK_NUMBERS);
	uint64_t n_numbers = count_numbers(tick, tick->changed);
	bool same_run;
	int r = 0;

	if (!cursor)
		return -ENOMEM;
	if (tick->seq <= cursor->last_seq)
		return 0;
	same_run = continues(cursor, layout->generation, tick->clock);
	if (!intake->writer)
		r = block_writer_new(&intake->writer);
	else if (!same_run || cursor != &intake->cursors[intake->writing] ||
	         !block_writer_accepts(intake->writer, tick) ||
	         intake->n_numbers + n_numbers > most)
		r = end_block(intake);
	if (r < 0)
		return r;
	if (!same_run)
		begin_run(cursor, &catalog->notes, layout->generation, tick->clock);
	cursor->last_seq = tick->seq;
	intake->writing = (size_t)(cursor - intake->cursors);
	/* Only the first tick of a block takes room for its idle rows. */
	if (!block_writer_head(intake->writer))
		n_numbers = count_numbers(tick, NULL);
	if (n_numbers > most)
		return add_alone(intake, catalog->folder, tick);
	intake->n_numbers += n_numbers;
	r = block_writer_add(intake->writer, TIER_TICKS, tick);
	return r == 0 && block_writer_is_full(intake->writer) ? end_block(intake) : r;
}

int intake_add_alert(struct intake *intake, struct catalog *catalog,
                     const struct stored_alert *alert)
{
	struct intake_cursor *cursor = get_cursor(intake, catalog, alert->set, alert->epoch, true);
	struct record record;

	if (!cursor)
		return -ENOMEM;
	if (alert->number <= cursor->last_seq)
		return 0;
	if (!continues(cursor, 0, alert->clock))
		begin_run(cursor, &catalog->notes, 0, alert->clock);
	cursor->last_seq = alert->number;
	record = alert_record_encode(alert, &intake->data);
	record.run = cursor->run;
	return add_record(intake, &record, false);
}

static uint64_t transaction_bytes(const struct folder *folder)
{
	return MIN(folder_share(folder) / 2, MAX_TRANSACTION_BYTES);
}

bool intake_is_full(const struct intake *intake, const struct folder *folder)
{
	return intake->data.size >= transaction_bytes(folder);
}

static unsigned type_of(const struct intake_record *pending)
{
	return pending->record.kind == KIND_ALERT ? TIER_HOURS : TIER_TICKS;
}

static int put_records(struct segment *segment, void *userdata)
{
	const struct transaction *transaction = userdata;
	const struct intake *intake = transaction->intake;
	int r = 0;

	for (size_t i = transaction->first; r == 0 && i < transaction->end; i++) {
		const struct intake_record *pending = &intake->records[i];

		if (type_of(pending) == transaction->type)
			r = contents_append(&segment->contents, segment->database, &pending->record,
			                    intake->data.data + pending->offset,
			                    pending->needs_packing);
	}
	return r;
}

/* Returns 1 if a write that gave `r` should be tried again. */
static int make_room_after(struct catalog *catalog, int r, struct error *error)
{
	if (r != -EDQUOT || catalog->folder->wanted_bytes == 0)
		return r;
	return room_make(catalog, catalog->folder->wanted_bytes, error) ?: 1;
}

static int commit_type(const struct intake *intake, struct catalog *catalog, unsigned type,
                       struct error *error)
{
	struct transaction transaction = { intake, type };
	struct folder *folder = catalog->folder;
	int r = 0;

	while (r == 0 && transaction.end < intake->n_records) {
		uint64_t bytes = 0;

		transaction.first = transaction.end;
		for (; transaction.end < intake->n_records && bytes < transaction_bytes(folder);
		     transaction.end++)
			if (type_of(&intake->records[transaction.end]) == type)
				bytes += intake->records[transaction.end].record.size;
		for (r = bytes > 0; r > 0;) {
			r = folder_append(folder, type, put_records, &transaction, false, error);
			r = make_room_after(catalog, r, error);
		}
	}
	return r;
}

int intake_commit(struct intake *intake, struct catalog *catalog, struct error *error)
{
	int r = end_block(intake);

	if (r < 0)
		error_format(error, "cannot make a block of history: %s", strerror(-r));
	/* It is the larger part of the memory, and making room takes another. */
	block_writer_free(TAKE_PTR(intake->writer));
	/* First, so that no record is on disk without its set's `keep`. */
	for (r = r ?: 1; r > 0;)
		r = make_room_after(catalog, catalog_save_notes(catalog, false, error), error);
	/* Then the alerts, since a tick on disk vouches that none of them ended unseen before it.
	 */
	if (r == 0)
		r = commit_type(intake, catalog, TIER_HOURS, error);
	if (r == 0)
		r = commit_type(intake, catalog, TIER_TICKS, error);
	intake_clear(intake);
	return r;
}
