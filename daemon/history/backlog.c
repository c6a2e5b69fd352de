#include "history/backlog.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/hash.h"
#include "service/log.h"

/* About the most that is copied in one turn of the loop, and that one commit takes. */
#define COMMIT_BYTES (1 << 20)

/* No set can have this name. */
#define STATE_NAME "/backlog"

/* Of a set that holds its ticks. A set keeps its epoch for as long as the process has it. */
struct queue {
	char *name;
	/* The first tick that has been neither copied nor lost. */
	uint64_t next_seq;
	/* Lost since the log last gave a number. */
	uint64_t n_lost;
	UT_hash_handle hh;
};

struct backlog {
	const struct set_table *table;
	struct queue *queues;
	/* Oldest first. */
	struct batch *batches;
	/* The first n_saved batches are also in `saved`. */
	size_t n_saved;
	struct store *saved;
	/* Where the last collection stopped, so that each set gets its turn. */
	size_t next_set;
	uint64_t n_lost;
};

static HOT struct queue *find_queue(const struct backlog *backlog, const char *name)
{
	struct queue *queue;

	HASH_FIND_STR(backlog->queues, name, queue);
	return queue;
}

static void log_lost(const char *set, uint64_t count, const char *why)
{
	if (count > 0)
		log_fields(LOG_WARNING,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_LOST, "COUNTERD_SET", set),
		           "%s: history has a gap of %" PRIu64 " tick%s: %s", set, count,
		           count == 1 ? "" : "s", why);
}

static void lose(struct backlog *backlog, const char *set, uint64_t count, const char *why)
{
	backlog->n_lost += count;
	log_lost(set, count, why);
}

static void report_overflow(struct queue *queue)
{
	log_lost(queue->name, TAKE(queue->n_lost, 0), "there was no room within history-max");
}

static void remove_queue(struct backlog *backlog, struct queue *queue)
{
	report_overflow(queue);
	HASH_DEL(backlog->queues, queue);
	free(queue->name);
	free(queue);
}

static void remove_batch(struct backlog *backlog, struct batch *batch)
{
	DL_DELETE(backlog->batches, batch);
	batch_unref(batch);
	if (backlog->n_saved > 0 && --backlog->n_saved == 0)
		store_empty(backlog->saved, STATE_NAME);
}

static HOT uint64_t first_held(const struct set *set)
{
	return history_first_unstored(set_queue(set)) ?: set_seq(set) + 1;
}

static int add_queue(struct backlog *backlog, const struct set *set)
{
	AUTO_FREE struct queue *queue = calloc(1, sizeof(*queue));
	AUTO_FREE char *name = strdup(set_config(set)->name);
	const struct batch *batch;

	if (!queue || !name)
		return -ENOMEM;
	queue->next_seq = first_held(set);
	DL_FOREACH (backlog->batches, batch)
		if (strcmp(batch->epoch, set_layout(set)->epoch) == 0)
			queue->next_seq = MAX(queue->next_seq, batch->ticks.last_seq + 1);
	HASH_ADD_KEYPTR(hh, backlog->queues, name, strlen(name), queue);
	if (!HASH_ADDED(queue))
		return -ENOMEM;
	TAKE_PTR(queue)->name = TAKE_PTR(name);
	return 0;
}

static int follow_set(struct backlog *backlog, const struct set *set, bool storing)
{
	const struct set_config *config = set_config(set);
	uint64_t keep_usec = storing ? config->keep_usec : 0;
	struct batch *batch;

	if (set_queue(set))
		history_hold(set_queue(set), keep_usec);
	alert_ring_hold(alerts_ring(set_alerts(set)), keep_usec);
	if (keep_usec == 0)
		return 0;
	if (!find_queue(backlog, config->name) && add_queue(backlog, set) < 0)
		return -ENOMEM;
	batch = batch_new(config->name, set_layout(set)->epoch, keep_usec);
	if (!batch)
		return -ENOMEM;
	DL_APPEND(backlog->batches, batch);
	return 0;
}

int backlog_follow_sets(struct backlog *backlog, bool storing)
{
	struct queue *queue, *next;
	int r = 0;

	HASH_ITER (hh, backlog->queues, queue, next) {
		const struct set *set = set_table_find(backlog->table, queue->name);

		if (!storing || !set || set_config(set)->keep_usec == 0)
			remove_queue(backlog, queue);
	}
	for (size_t i = 0; i < set_table_count(backlog->table); i++)
		r = follow_set(backlog, backlog->table->sets[i], storing) ?: r;
	return r;
}

/* Appends a batch from *seq on, and moves that past it. Returns its size. */
static ssize_t copy(struct backlog *backlog, const char *set, const struct history *history,
                    uint64_t *seq, size_t max_bytes)
{
	AUTO(batch) batch = batch_new(set, history_epoch(history), history_disk_keep_usec(history));
	int r = batch ? history_copy(history, *seq, max_bytes, &batch->ticks) : -ENOMEM;

	if (r < 0)
		return r;
	*seq = batch->ticks.last_seq + 1;
	DL_APPEND(backlog->batches, batch);
	return (ssize_t)TAKE_PTR(batch)->ticks.blocks.size;
}

int backlog_copy_alerts(struct backlog *backlog, const char *set, const char *epoch,
                        const struct alert_ring *ring)
{
	uint64_t first = alert_ring_first_unstored(ring), last = alert_ring_last_number(ring);
	AUTO(batch) batch = NULL;

	for (const struct batch *each = backlog->batches; each && first <= last; each = each->next)
		if (each->alerts && strcmp(each->epoch, epoch) == 0)
			first = MAX(first, each->alerts->last_number + 1);
	if (first > last)
		return 0;
	batch = batch_new(set, epoch, alert_ring_disk_keep_usec(ring));
	if (!batch || !(batch->alerts = alert_batch_new(set, epoch)) ||
	    alert_ring_copy(ring, first, batch->alerts) < 0)
		return -ENOMEM;
	/* The next record will tell of those that were dropped. */
	if (batch->alerts->records.size == 0)
		return 0;
	if (batch->alerts->lost > 0)
		log_fields(LOG_WARNING,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_LOST, "COUNTERD_SET", set),
		           "%s: history lacks %" PRIu64
		           " records of alerts: they came faster than the disk took them",
		           set, batch->alerts->lost);
	DL_APPEND(backlog->batches, batch);
	return (int)TAKE_PTR(batch)->alerts->records.size;
}

const struct batch *backlog_batches(const struct backlog *backlog)
{
	return backlog->batches;
}

static bool will_hold(const struct set *heir, const struct history *history, uint64_t seq)
{
	return heir && set_config(heir)->keep_usec > 0 && first_held(heir) <= seq &&
	       strcmp(set_layout(heir)->epoch, history_epoch(history)) == 0;
}

void backlog_rescue(struct backlog *backlog, const char *set, const struct history *history,
                    const struct set *heir)
{
	uint64_t seq = history_first_unstored(history), end = history_newest_seq(history) + 1;
	struct queue *queue = find_queue(backlog, set);

	if (seq == 0)
		return;
	seq = MAX(seq, queue ? queue->next_seq : 0);
	if (will_hold(heir, history, seq))
		return;
	while (seq < end && copy(backlog, set, history, &seq, COMMIT_BYTES) >= 0)
		;
	lose(backlog, set, end - MIN(seq, end), "out of memory");
	if (queue)
		queue->next_seq = MAX(queue->next_seq, end);
}

HOT enum commit_urgency backlog_note_tick(struct backlog *backlog, struct set *set)
{
	struct queue *queue = find_queue(backlog, set_config(set)->name);
	uint64_t first;

	if (!queue)
		return NOTHING_WAITS;
	first = first_held(set);
	if (first > queue->next_seq) {
		if (queue->n_lost == 0)
			log_fields(LOG_WARNING,
			           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_LOST, "COUNTERD_SET",
			                      queue->name),
			           "%s: losing ticks: history-max cannot hold %s", queue->name,
			           first > set_seq(set) ? "even one"
			                                : "all that wait for the disk");
		queue->n_lost += first - queue->next_seq;
		backlog->n_lost += first - queue->next_seq;
		queue->next_seq = first;
	}
	if (alert_ring_is_filling(alerts_ring(set_alerts(set))))
		return CANNOT_WAIT;
	return history_is_filling(set_queue(set), queue->next_seq) ? CANNOT_WAIT : CAN_WAIT;
}

bool backlog_collect(struct backlog *backlog)
{
	size_t count = set_table_count(backlog->table), bytes = 0, alert_bytes = 0;
	bool more = false;

	for (size_t i = 0; i < count; i++) {
		const struct set *set = backlog->table->sets[backlog->next_set++ % count];
		struct queue *queue = find_queue(backlog, set_config(set)->name);
		ssize_t size;

		if (!queue)
			continue;
		size = backlog_copy_alerts(backlog, queue->name, set_layout(set)->epoch,
		                           alerts_ring(set_alerts(set)));
		alert_bytes += (size_t)MAX(size, 0);
		if (alert_bytes >= COMMIT_BYTES)
			return true;
		if (size < 0 || queue->next_seq > set_seq(set))
			continue;
		size = copy(backlog, queue->name, set_queue(set), &queue->next_seq,
		            COMMIT_BYTES - bytes);
		if (size < 0)
			continue;
		bytes += (size_t)size;
		if (bytes >= COMMIT_BYTES)
			return true;
		more |= queue->next_seq <= set_seq(set);
	}
	return more;
}

struct commit *backlog_make_commit(struct backlog *backlog)
{
	size_t count = 0, bytes = 0;

	for (const struct batch *batch = backlog->batches; batch && bytes < COMMIT_BYTES;
	     batch = batch->next, count++)
		bytes += batch->ticks.blocks.size +
		         (batch->alerts ? batch->alerts->records.size : 0);
	return commit_new(backlog->batches, count);
}

bool backlog_release(struct backlog *backlog, const struct commit *commit)
{
	for (size_t i = 0; i < commit->n_batches; i++) {
		struct batch *batch = commit->entries[i].batch;
		const struct set *set = set_table_find(backlog->table, batch->set);
		struct queue *queue = find_queue(backlog, batch->set);

		lose(backlog, batch->set, commit->entries[i].n_lost,
		     "too large for store-max, or damaged in memory");
		if (queue && batch_n_ticks(batch) > 0 &&
		    strcmp(set_layout(set)->epoch, batch->epoch) == 0) {
			history_release(set_queue(set), batch->ticks.last_seq);
			report_overflow(queue);
		}
		if (set && batch->alerts && strcmp(set_layout(set)->epoch, batch->epoch) == 0)
			alert_ring_release(alerts_ring(set_alerts(set)),
			                   batch->alerts->last_number);
		remove_batch(backlog, batch);
	}
	return backlog->batches;
}

void backlog_discard(struct backlog *backlog)
{
	while (backlog->batches) {
		lose(backlog, backlog->batches->set, batch_n_ticks(backlog->batches),
		     "the store was turned off before it could take them");
		remove_batch(backlog, backlog->batches);
	}
}

uint64_t backlog_n_waiting(const struct backlog *backlog)
{
	const struct batch *batch;
	uint64_t count = 0;

	DL_FOREACH (backlog->batches, batch)
		count += batch_n_ticks(batch);
	for (size_t i = 0; i < set_table_count(backlog->table); i++) {
		const struct set *set = backlog->table->sets[i];
		const struct queue *queue = find_queue(backlog, set_config(set)->name);

		count += queue ? set_seq(set) + 1 - queue->next_seq : 0;
	}
	return count;
}

uint64_t backlog_n_lost(const struct backlog *backlog)
{
	return backlog->n_lost;
}

static void save_batches(const void *batches, struct buffer *out)
{
	for (const struct batch *batch = batches; batch; batch = batch->next)
		batch_save(batch, out);
}

void backlog_save(struct backlog *backlog)
{
	const struct batch *batch;
	int r;

	if (!backlog->saved)
		return;
	DL_COUNT(backlog->batches, batch, backlog->n_saved);
	r = store_write(backlog->saved, STATE_NAME, save_batches, backlog->batches);
	if (r < 0)
		log_fields(LOG_ERR, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STORE_FAILED),
		           "cannot save the ticks that wait for the disk, for a restart: %s",
		           strerror(-r));
}

int backlog_restore(struct backlog *backlog)
{
	struct snapshot in = { 0 };
	int r = store_read(backlog->saved, STATE_NAME, &in);

	while (r == 0 && in.size > 0) {
		struct batch *batch;

		r = batch_load(&in, &batch);
		if (r == 0)
			DL_APPEND(backlog->batches, batch);
	}
	if (r == -EBADMSG)
		log_fields(LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_LOST),
		           "history may have a gap: the saved ticks of removed sets are damaged");
	return r == -ENOMEM ? r : 0;
}

int backlog_new(const struct set_table *table, struct store *saved, struct backlog **ret)
{
	struct backlog *backlog = malloc(sizeof(*backlog));

	if (!backlog)
		return -ENOMEM;
	*backlog = (struct backlog){ .table = table, .saved = saved };
	*ret = backlog;
	return 0;
}

void backlog_free(struct backlog *backlog)
{
	if (!backlog)
		return;
	/* What is saved stays for the next process. */
	backlog->n_saved = 0;
	while (backlog->queues)
		remove_queue(backlog, backlog->queues);
	while (backlog->batches)
		remove_batch(backlog, backlog->batches);
	free(backlog);
}
