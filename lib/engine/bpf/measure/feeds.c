#include "engine/bpf/measure/feeds.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "engine/bpf/measure/cell_rows.h"

#define HISTOGRAM_PASSES 3
#define CHUNK_CELLS 16

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a variable
#define FOR_EACH_FEED(list, feed)                                                                  \
	for (struct measure_feed *feed = (list)->feeds; feed != (list)->feeds + (list)->count;     \
	     feed++)
// NOLINTEND(bugprone-macro-parentheses)

static const struct backend_context *set_of(const struct measure_feeds *feeds)
{
	return feeds->members->context.set;
}

static int add_feed(struct measure_feeds *feeds, size_t index, struct measurement_pool *pool)
{
	struct plan *plan = set_of(feeds)->plan;
	struct column *column = &plan->columns[index];
	struct measure_feed *feed = &feeds->feeds[feeds->count];
	struct error why;
	int r = measurement_pool_acquire(pool, plan->config, column->event, &feed->reader,
	                                 &feed->measurement, &why);

	if (r == -EOPNOTSUPP)
		column_set_note(column, REASON_UNSUPPORTED, "%s", why.message);
	if (r < 0)
		return r == -EOPNOTSUPP ? 0 : r;
	feed->column = index;
	feeds->count++;
	if (recipe_recalls_owners(&feed->measurement->recipe))
		feeds->linger_usec = 2 * LINGER_NSEC / NSEC_PER_USEC;
	feeds->has_causes |= column->event->kind == EVENT_CPU_WAIT && column->event->measure->keyed;
	return 0;
}

int measure_feeds_init(struct measure_feeds *feeds, const struct binding_table *members,
                       struct measurement_pool *pool)
{
	const struct plan *plan = members->context.set->plan;
	size_t count = 0;
	int r = 0;

	for (size_t i = 0; i < plan->n_columns; i++)
		count += column_is_measured(&plan->columns[i]);
	*feeds = (struct measure_feeds){ members, calloc(count + 1, sizeof(*feeds->feeds)) };
	if (!feeds->feeds)
		return -ENOMEM;
	for (size_t i = 0; r == 0 && i < plan->n_columns; i++)
		if (column_is_measured(&plan->columns[i]))
			r = add_feed(feeds, i, pool);
	return r;
}

static void forget(struct cell_readings *readings)
{
	free(readings->last);
	free(readings->unsaved);
	*readings = (struct cell_readings){ 0 };
}

static HOT int reserve(struct cell_readings *readings, size_t n_cells)
{
	if (ARRAY_RESERVE(readings->last, readings->capacity, n_cells) < 0)
		return -ENOMEM;
	return ARRAY_RESERVE(readings->unsaved, readings->unsaved_capacity,
	                     howmany(n_cells, CHUNK_CELLS));
}

void measure_feeds_clear(struct measure_feeds *feeds)
{
	while (feeds->count > 0) {
		struct measure_feed *feed = &feeds->feeds[--feeds->count];

		DL_DELETE(feed->measurement->readers, &feed->reader);
		for (size_t i = 0; i < TABLE_PLACES; i++)
			forget(&feed->readings[i]);
	}
	free(TAKE_PTR(feeds->feeds));
	ended_owners_clear(&feeds->ended);
}

static struct measure_feed *find(const struct measure_feeds *feeds, size_t column)
{
	FOR_EACH_FEED (feeds, feed)
		if (feed->column == column)
			return feed;
	return NULL;
}

HOT const struct measure_feed *measure_feeds_find(const struct measure_feeds *feeds, size_t column)
{
	return find(feeds, column);
}

static int restore_feed(struct measure_feed *feed, const struct measure_feed_state *saved)
{
	const volatile struct measure_status *status = feed->measurement->status;

	if (feed->counting || saved->instance != feed->measurement->instance || !status ||
	    saved->first_table < status->first_table || saved->first_table > status->newest_table)
		return 0;
	for (const struct cells_state *table = saved->tables;
	     table < saved->tables + saved->n_tables; table++) {
		struct cell_readings *readings = &feed->readings[table->table % TABLE_PLACES];

		if (table->table < saved->first_table || table->table > status->newest_table)
			return -EBADMSG;
		if (reserve(readings, table->n_cells + 1) < 0)
			return -ENOMEM;
		readings->count = table->n_cells;
		memcpy(readings->last, table->last, table->n_cells * sizeof(*table->last));
	}
	feed->first_table = saved->first_table;
	feed->n_losses = saved->n_losses;
	feed->counting = true;
	return 0;
}

int measure_feeds_restore(struct measure_feeds *feeds, const struct backend_restore *restore)
{
	const struct measure_feed_state *saved = restore->state->view.measure_feeds;
	int r = 0;

	for (; r == 0 && saved; saved = saved->next) {
		int column = restore->columns[saved->column];
		struct measure_feed *feed = column >= 0 ? find(feeds, (size_t)column) : NULL;

		r = feed ? restore_feed(feed, saved) : 0;
	}
	FOR_EACH_FEED (feeds, feed)
		feed->replaced =
		        !feed->counting && !set_of(feeds)->plan->columns[feed->column].fresh;
	return r ?: feeds->count ? ended_owners_restore(&feeds->ended, &restore->state->view) : 0;
}

void measure_feeds_start(struct measure_feeds *feeds)
{
	FOR_EACH_FEED (feeds, feed)
		measurement_start(feed->measurement);
}

bool measure_feeds_are_settled(const struct measure_feeds *feeds)
{
	FOR_EACH_FEED (feeds, feed)
		if (!measurement_is_settled(feed->measurement))
			return false;
	return true;
}

void measure_feeds_describe(const struct measure_feeds *feeds)
{
	FOR_EACH_FEED (feeds, feed) {
		const struct measurement *measurement = feed->measurement;
		struct column *column = &set_of(feeds)->plan->columns[feed->column];

		column->opened = measurement->status;
		if (!measurement->status && measurement->error)
			column_set_note(column,
			                measurement->error == -ENOSYS ? REASON_UNSUPPORTED
			                                              : REASON_FAILED,
			                "%s", measurement->trouble.message);
		else if (TAKE(column->refusal, REASON_NONE))
			free(TAKE_PTR(column->note));
	}
}

/* Returns how many cells had gained, or a negative errno. */
static HOT int read_cells(const struct measure_feeds *feeds, struct measure_feed *feed,
                          uint64_t number)
{
	struct cell_table *table = measurement_table(feed->measurement, number);
	struct cell_readings *readings = &feed->readings[number % TABLE_PLACES];
	bool wanted = feed->counting && set_of(feeds)->plan->enabled;
	int count = cell_table_map(table), n_gained = 0;

	/* With room for the cells that are mapped, a tick allocates as seldom as it maps. */
	if (count < 0 || reserve(readings, table->n_mapped) < 0)
		return -ENOMEM;
	while (readings->count < (size_t)count)
		readings->unsaved[readings->count++ / CHUNK_CELLS] = true;
	for (int i = 0; i < count; i++) {
		const struct cell *cell = cell_table_cell(table, i);
		uint64_t sum = __atomic_load_n(&cell->sum, __ATOMIC_ACQUIRE);

		if (sum == readings->last[i] ||
		    !cell_owner_is_known(feeds->members, &feeds->ended, cell))
			continue;
		if (wanted && binding_table_has_containers(feeds->members) &&
		    cell_keep_back(feeds->members, cell,
		                   number >= feed->measurement->first_open_table))
			continue;
		if (wanted)
			cell_add_to_rows(feeds->members, &feeds->ended, feed->column, cell,
			                 sum - readings->last[i]);
		readings->last[i] = sum;
		readings->unsaved[i / CHUNK_CELLS] = true;
		n_gained++;
	}
	return n_gained;
}

/*
 * An occurrence's amount and its bucket are two cells, and one pass may get just one of them. That
 * matters only where occurrences are few, and then another pass finds the table at rest.
 */
static HOT bool read_table(const struct measure_feeds *feeds, struct measure_feed *feed,
                           uint64_t number)
{
	int n_passes = feed->measurement->recipe.spec.hist ? HISTOGRAM_PASSES : 1, r;

	do
		r = read_cells(feeds, feed, number);
	while (r > 0 && --n_passes > 0);
	return r >= 0;
}

static HOT void read_feed(const struct measure_feeds *feeds, struct measure_feed *feed)
{
	const struct backend_context *set = set_of(feeds);
	struct measurement *measurement = feed->measurement;
	const volatile struct measure_status *status = measurement->status;
	bool lost = false;

	feed->first_table = MAX(feed->first_table, status->first_table);
	for (uint64_t number = feed->first_table; number <= status->newest_table; number++) {
		if (!read_table(feeds, feed, number))
			lost = true;
		else if (number == feed->first_table && number < measurement->first_open_table)
			forget(&feed->readings[feed->first_table++ % TABLE_PLACES]);
	}
	measurement_check(measurement);
	lost |= TAKE(feed->n_losses, status->n_losses) != feed->n_losses;
	if (lost && feed->counting && set->plan->enabled)
		rows_mark(set->rows, NULL, feed->column);
}

HOT void measure_feeds_read(struct measure_feeds *feeds)
{
	uint64_t now_usec = feeds->ended.by_id ? clock_usec(CLOCK_MONOTONIC) : 0;

	FOR_EACH_FEED (feeds, feed)
		if (feed->measurement->status)
			read_feed(feeds, feed);
	ended_owners_expire(&feeds->ended, counts_gain(now_usec, feeds->linger_usec));
}

void measure_feeds_note_owner(struct measure_feeds *feeds, const struct row_binding *binding)
{
	const struct backend_context *set = set_of(feeds);

	if (feeds->count > 0 && ended_owners_add(&feeds->ended, binding, set->plan->config->by) < 0)
		FOR_EACH_FEED (feeds, feed)
			rows_mark(set->rows, NULL, feed->column);
}

void measure_feeds_note_ended(struct measure_feeds *feeds)
{
	const struct account *account = feeds->members->context.accounts->ended;

	for (; feeds->count > 0 && account; account = account->next_ended) {
		const struct row_binding *binding = binding_table_find(feeds->members, account->id);

		if (binding && !binding->finished)
			measure_feeds_note_owner(feeds, binding);
	}
}

void measure_feeds_begin(struct measure_feeds *feeds)
{
	FOR_EACH_FEED (feeds, feed) {
		if (feed->counting)
			continue;
		feed->counting = feed->measurement->status;
		if (TAKE(feed->replaced, !feed->counting) && feed->counting)
			rows_mark(set_of(feeds)->rows, NULL, feed->column);
	}
}

HOT bool measure_feeds_must_read(const struct measure_feeds *feeds)
{
	FOR_EACH_FEED (feeds, feed)
		if (feed->first_table < feed->measurement->first_open_table)
			return true;
	return false;
}

HOT bool measure_feeds_must_save(const struct measure_feeds *feeds)
{
	FOR_EACH_FEED (feeds, feed)
		if (feed->reader.first_table < feed->first_table)
			return true;
	return false;
}

HOT void measure_feeds_saved(struct measure_feeds *feeds)
{
	FOR_EACH_FEED (feeds, feed) {
		feed->reader.first_table = feed->first_table;
		measurement_maintain(feed->measurement);
	}
}

HOT void measure_feeds_retry(struct measure_feeds *feeds)
{
	measure_feeds_begin(feeds);
	FOR_EACH_FEED (feeds, feed)
		measurement_retry(feed->measurement);
}

size_t measure_feeds_n_fds(const struct measure_feeds *feeds)
{
	size_t count = 0;

	FOR_EACH_FEED (feeds, feed) {
		const struct measure_feed *first = feeds->feeds;

		while (first->measurement != feed->measurement)
			first++;
		count += first == feed ? measurement_n_fds(feed->measurement) : 0;
	}
	return count;
}

static HOT void save_readings(struct cell_readings *readings, uint64_t id, struct journal *journal)
{
	size_t n_chunks = howmany(readings->count, CHUNK_CELLS), n_unsaved = 0;
	bool whole;

	for (size_t i = 0; i < n_chunks; i++)
		n_unsaved += readings->unsaved[i];
	whole = journal_begin_table(journal, id,
	                            readings->has_been_saved && n_unsaved * 2 < n_chunks);
	for (size_t i = 0; i < n_chunks; i++) {
		size_t first = i * CHUNK_CELLS, entry;

		if (!whole && !readings->unsaved[i])
			continue;
		entry = journal_begin_entry(journal, i);
		buffer_add(journal->out, readings->last + first,
		           MIN(readings->count - first, CHUNK_CELLS) * sizeof(*readings->last));
		journal_end_entry(journal, entry);
		readings->unsaved[i] &= journal->mode == JOURNAL_PLAIN;
	}
	journal_end_table(journal);
	readings->has_been_saved |= journal->mode != JOURNAL_PLAIN;
}

static HOT void save_feed(struct measure_feed *feed, struct journal *journal)
{
	uint64_t end = feed->measurement->status->newest_table + 1;

	SNAPSHOT_PUT(journal->out, feed->column, feed->measurement->instance, feed->n_losses,
	             feed->first_table, end - feed->first_table);
	for (uint64_t number = feed->first_table; number < end; number++) {
		struct cell_readings *readings = &feed->readings[number % TABLE_PLACES];

		SNAPSHOT_PUT(journal->out, number, readings->count);
		save_readings(readings,
		              (feed->column * TABLE_PLACES + number % TABLE_PLACES) << 32 |
		                      SECTION_MEASURE_FEEDS,
		              journal);
	}
}

HOT void measure_feeds_save(struct measure_feeds *feeds, struct journal *journal)
{
	size_t section;

	if (feeds->count == 0)
		return;
	section = state_begin_section(journal->out, SECTION_MEASURE_FEEDS);
	FOR_EACH_FEED (feeds, feed)
		if (feed->counting)
			save_feed(feed, journal);
	snapshot_end_section(journal->out, section);
	ended_owners_save(&feeds->ended, journal->out);
}
