#include "top/level.h"

#include <sys/param.h>

#include "base/clock.h"
#include "view/spark.h"

#define RETRY_AFTER USEC_PER_SEC
/* The longest that a flood of history keeps keys waiting. */
#define WORK_USEC (50 * USEC_PER_MSEC)
#define BACKLOG_VALUES 300000
#define BACKLOG_SAMPLES_MIN 5

static void forget_samples(struct level *level)
{
	follow_clear(&level->follow);
	timeline_clear(&level->timeline);
	counterd_reply_free(TAKE_PTR(level->latest));
	counterd_reply_free(TAKE_PTR(level->held));
}

void level_clear(struct level *level)
{
	forget_samples(level);
	opening_clear(&level->opening);
	free(level->title);
	free(level->parent_key);
	free(level->pid);
	free(level->view.sort_name);
	free(level->view.selected_owner);
	*level = (struct level){ .socket = level->socket, .interval_usec = level->interval_usec };
}

uint64_t level_step_usec(const struct level *level)
{
	if (level->past_step_usec > 0)
		return level->past_step_usec;
	return level->set ? roundup(level->interval_usec, level->set->interval_usec)
	                  : level->interval_usec;
}

const struct counterd_sample *level_sample(const struct level *level)
{
	return level->latest && level->set ? counterd_reply_sample(level->latest) : NULL;
}

const struct counterd_row *level_find_row(const struct level *level, const char *key)
{
	const struct counterd_sample *sample = level_sample(level);
	const struct counterd_row *row, *found = NULL;

	for (size_t i = 0; sample && (row = counterd_sample_row(sample, i)); i++)
		if (strcmp(counterd_row_key(row), key) == 0 && (!found || counterd_row_gone(found)))
			found = row;
	return found;
}

static uint64_t window_usec(const struct level *level)
{
	return MIN(level_step_usec(level), USEC_PER_DAY) * SPARK_WIDTH_MAX;
}

/*
 * The daemon reads every tick of what is asked for. With long samples that could be days of them,
 * so it is no more than the set holds in memory, or a sparkline's worth of ticks.
 */
static uint64_t backlog_usec(const struct level *level)
{
	const struct catalog_set *set = level->set;
	uint64_t interval = MIN(set ? set->interval_usec : USEC_PER_SEC, USEC_PER_DAY);

	return MIN(window_usec(level),
	           MAX(set ? set->history_usec : 0, interval * SPARK_WIDTH_MAX));
}

struct timeline level_new_timeline(void)
{
	return (struct timeline){ .sums_breakdowns = true, .takes_remainder = true };
}

void level_start(struct level *level)
{
	uint64_t now = clock_usec(CLOCK_REALTIME);

	forget_samples(level);
	level->timeline = level_new_timeline();
	level->past_step_usec = 0;
	level->retry_at = 0;
	level->backlog_sized = false;
	level->follow = (struct follow){ .stream = { .socket = level->socket, .answered = true } };
	if (level_is_opened(level)) {
		level->opening.hurried = true;
		level->follow.opening = &level->opening;
		return;
	}
	level->follow.set = level->title;
	level->follow.interval_usec = level->interval_usec;
	level->follow.since_usec = now - MIN(backlog_usec(level), now);
}

void level_refuse(struct level *level, const char *why)
{
	error_format(&level->trouble, "%s", why);
	level->retry_at = UINT64_MAX;
}

void level_pause(struct level *level)
{
	/* A subscription goes on from its cursor later, so nothing queues up meanwhile. */
	if (!level_is_opened(level))
		follow_clear(&level->follow);
}

void level_stop(struct level *level)
{
	follow_clear(&level->follow);
	counterd_reply_free(TAKE_PTR(level->held));
	level->trouble.message[0] = '\0';
}

struct pollfd level_pollfd(const struct level *level, int *timeout_msec)
{
	if (level->held || level->retry_at > 0)
		return (struct pollfd){ .fd = -1 };
	return stream_pollfd(&level->follow.stream, timeout_msec);
}

/* A part or a bucket costs as much to load as a value does. */
static size_t count_values(const struct counterd_sample *sample)
{
	const struct counterd_row *row;
	const char *event;
	size_t count = 0;
	uint64_t bound;

	for (size_t i = 0; (row = counterd_sample_row(sample, i)); i++)
		for (size_t j = 0; (event = counterd_sample_event(sample, j)); j++, count++) {
			for (size_t k = 0; counterd_row_part(row, event, k); k++)
				count++;
			for (size_t k = 0; counterd_row_bucket(row, event, k, &bound) == 0; k++)
				count++;
		}
	return count;
}

size_t level_affordable_samples(const struct counterd_sample *sample)
{
	size_t n_samples = BACKLOG_VALUES / (count_values(sample) ?: 1);

	return MAX(n_samples, BACKLOG_SAMPLES_MIN);
}

/* The first sample of history shows how large they are. True if fewer were asked for instead. */
static bool shorten_backlog(struct level *level, const struct counterd_sample *first)
{
	uint64_t now = clock_usec(CLOCK_REALTIME), affordable;

	if (TAKE(level->backlog_sized, true) || level->follow.since_usec == 0)
		return false;
	affordable = level_affordable_samples(first) * MIN(level_step_usec(level), USEC_PER_DAY);
	if (counterd_sample_time_usec(first) + affordable >= now)
		return false;
	level_start(level);
	level->follow.since_usec = now - affordable;
	level->backlog_sized = true;
	return true;
}

int level_add_to(struct timeline *timeline, const struct catalog_set *set,
                 const struct counterd_sample *sample, struct error *error)
{
	int r = timeline_add(timeline, set, sample);

	if (r == -E2BIG)
		return error_set(error, r, "the set is too large; lower its max-rows");
	return r < 0 ? error_no_memory(error) : 0;
}

static int add_latest(struct level *level, struct error *error)
{
	int r = level_add_to(&level->timeline, level->set, level_sample(level), error);

	if (r == 0)
		timeline_trim(&level->timeline, window_usec(level));
	return r;
}

/* Makes the held sample the latest. */
static int show_held(struct level *level, struct error *error)
{
	counterd_reply_free(level->latest);
	level->latest = TAKE_PTR(level->held);
	level->trouble.message[0] = '\0';
	if (!level->set) {
		counterd_reply_free(TAKE_PTR(level->latest));
		return 0;
	}
	return add_latest(level, error);
}

int level_show_past(struct level *level, const struct catalog_set *set,
                    struct counterd_reply *reply, uint64_t step_usec, struct error *error)
{
	forget_samples(level);
	level->timeline = level_new_timeline();
	level->set = set;
	level->latest = reply;
	level->past_step_usec = step_usec;
	return add_latest(level, error);
}

int level_take_backlog(struct level *level, struct timeline *backlog, struct error *error)
{
	timeline_clear(&level->timeline);
	level->timeline = TAKE(*backlog, (struct timeline){ 0 });
	return add_latest(level, error);
}

int level_describe(struct level *level, const struct catalog *catalog, struct error *error)
{
	if (level->follow.set) {
		level->set = catalog_find(catalog, level->title, NULL);
		return level->held ? show_held(level, error) : 0;
	}
	/* Without its call the set is no more, and its name may be another's. */
	if (!level->follow.stream.connection || level->follow.stream.n_replies == 0)
		return 0;
	if (opening_describe(&level->opening, catalog) < 0)
		return error_no_memory(error);
	level->set = opening_set(&level->opening);
	return 0;
}

static int take_sample(struct level *level, struct counterd_reply *reply, struct error *error)
{
	const struct follow_news *news = &level->follow.news;

	level->held = reply;
	if (level_is_opened(level))
		level->set = opening_set(&level->opening);
	else if (shorten_backlog(level, counterd_reply_sample(reply)))
		return 0;
	else if (news->new_layout || news->back)
		return LEVEL_UNDESCRIBED;
	return show_held(level, error);
}

/* A set that was removed may come back, and so may a row, or the right to see it. */
static int take_failure(struct level *level, int failure, const struct error *error)
{
	bool opened = level_is_opened(level);

	if (opened ? failure == -ENOMEM || failure == -EBADMSG : failure != -ENOENT)
		return failure;
	level_start(level);
	if (opened)
		level->set = NULL;
	level->retry_at = clock_usec(CLOCK_MONOTONIC) + RETRY_AFTER;
	level->trouble = *error;
	return LEVEL_CHANGED | LEVEL_UNDESCRIBED;
}

int level_update(struct level *level, struct error *error)
{
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	int result = 0;

	if (level->held || start < level->retry_at)
		return 0;
	if (level->retry_at > 0)
		level_start(level);
	while (clock_usec(CLOCK_MONOTONIC) - start < WORK_USEC) {
		struct counterd_reply *reply = NULL;
		int r = follow_next(&level->follow, &reply, error);

		if (r == STREAM_IDLE)
			return result;
		if (r < 0)
			return take_failure(level, r, error);
		result = LEVEL_CHANGED;
		if (r == STREAM_LOST) {
			level->trouble = *error;
			return result;
		}
		r = take_sample(level, reply, error);
		if (r != 0)
			return r < 0 ? r : result | r;
	}
	return result | LEVEL_MORE;
}
