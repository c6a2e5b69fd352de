#include <sys/param.h>

#include "base/clock.h"
#include "top/top.h"
#include "view/spark.h"

/* Just under the usual interval, so that the set's state is as fresh as its rows. */
#define DESCRIBE_EVERY (900 * USEC_PER_MSEC)
#define RETRY_AFTER USEC_PER_SEC
/* The longest that a flood of history keeps keys waiting. */
#define WORK_USEC (50 * USEC_PER_MSEC)
/* The history loaded at the start: about a second's work, but at least a few samples. */
#define BACKLOG_VALUES 300000
#define BACKLOG_SAMPLES_MIN 5

void top_clear(struct top *top)
{
	follow_clear(&top->follow);
	firing_clear(&top->firing);
	timeline_clear(&top->timeline);
	counterd_reply_free(top->latest);
	catalog_clear(&top->catalog);
	free(top->name);
	free(top->selected_owner);
}

uint64_t top_step_usec(const struct top *top)
{
	return top->set ? roundup(top->interval_usec, top->set->interval_usec) : top->interval_usec;
}

static uint64_t window_usec(const struct top *top)
{
	return MIN(top_step_usec(top), USEC_PER_DAY) * SPARK_WIDTH_MAX;
}

static void subscribe(struct top *top)
{
	uint64_t now = clock_usec(CLOCK_REALTIME);

	follow_clear(&top->follow);
	timeline_clear(&top->timeline);
	top->timeline.sums_breakdowns = true;
	counterd_reply_free(TAKE_PTR(top->latest));
	top->retry_at = 0;
	top->backlog_sized = false;
	top->follow = (struct follow){
		.stream = { .socket = top->socket, .answered = true },
		.set = top->name,
		.interval_usec = top->interval_usec,
		.since_usec = now - MIN(window_usec(top), now),
	};
}

static int open_set(struct top *top, const struct catalog_set *set)
{
	char *name = strdup(set->name);

	if (!name)
		return -ENOMEM;
	free(top->name);
	top->name = name;
	top->set = set;
	top->sort = top->first_column = 0;
	top->first_line = top->selected_line = 0;
	free(TAKE_PTR(top->selected_owner));
	top->reversed = top->frozen = false;
	top->filter[0] = top->trouble.message[0] = '\0';
	subscribe(top);
	return 0;
}

static bool has_rows(const struct top *top, const struct catalog_set *set)
{
	AUTO(counterd_reply) reply = NULL;

	return remote_ask(top->socket, "io.counterd.Read", set->name, &reply, NULL) == 0 &&
	       counterd_reply_sample(reply) && counterd_sample_row(counterd_reply_sample(reply), 0);
}

/* The first question is who is doing it: a service, else a process, else a CPU. */
static size_t usefulness(const struct catalog_set *set)
{
	static const char *const order[] = { "total", "node",   "socket",  "core",
		                             "cpu",   "thread", "process", "cgroup" };
	bool counts = false;

	for (size_t i = 0; i < set->n_events; i++)
		counts |= strcmp(set->events[i].state, "counting") == 0;
	for (size_t i = 0; counts && i < ARRAY_SIZE(order); i++)
		if (strcmp(set->by, order[i]) == 0)
			return i + 1;
	return 0;
}

static const struct catalog_set *most_useful(const struct top *top)
{
	const struct catalog_set *best = top->catalog.sets;
	size_t best_score = 0;

	for (size_t i = 0; i < top->catalog.n_sets; i++) {
		const struct catalog_set *set = &top->catalog.sets[i];

		if (usefulness(set) > best_score && has_rows(top, set)) {
			best = set;
			best_score = usefulness(set);
		}
	}
	return best;
}

int top_start(struct top *top, const char *name, struct error *error)
{
	const struct catalog_set *set;
	int r = catalog_load(&top->catalog, top->socket, error);

	if (r < 0)
		return r;
	if (!name && top->catalog.n_sets == 0)
		return error_set(
		        error, -ENOENT,
		        "the config has no sets; add a [set NAME] and run counterctl reload");
	set = name ? catalog_find(&top->catalog, name, error) : most_useful(top);
	if (!set)
		return -ENOENT;
	top->described_at = clock_usec(CLOCK_MONOTONIC);
	top->firing.stream = (struct stream){ .socket = top->socket, .answered = true };
	return open_set(top, set) < 0 ? error_no_memory(error) : 0;
}

int top_switch(struct top *top, int direction)
{
	size_t count = top->catalog.n_sets, index = 0;

	if (count == 0)
		return 0;
	if (top->set)
		index = ((size_t)(top->set - top->catalog.sets) + count + (size_t)direction) %
		        count;
	return open_set(top, &top->catalog.sets[index]);
}

/* This blocks, so it is done only when the daemon has just been heard from. */
static void describe(struct top *top)
{
	top->described_at = clock_usec(CLOCK_MONOTONIC);
	if (catalog_load(&top->catalog, top->socket, NULL) == 0)
		top->set = catalog_find(&top->catalog, top->name, NULL);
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

/* The first sample of history shows how large they are. True if fewer were asked for instead. */
static bool shorten_backlog(struct top *top, const struct counterd_sample *first)
{
	uint64_t now = clock_usec(CLOCK_REALTIME), affordable;
	size_t n_values;

	if (TAKE(top->backlog_sized, true) || top->follow.since_usec == 0)
		return false;
	n_values = count_values(first) ?: 1;
	affordable = MAX(BACKLOG_VALUES / n_values, BACKLOG_SAMPLES_MIN) *
	             MIN(top_step_usec(top), USEC_PER_DAY);
	if (counterd_sample_time_usec(first) + affordable >= now)
		return false;
	subscribe(top);
	top->follow.since_usec = now - affordable;
	top->backlog_sized = true;
	return true;
}

static int take_sample(struct top *top, struct counterd_reply *reply)
{
	const struct follow_news *news = &top->follow.news;
	int r;

	counterd_reply_free(top->latest);
	top->latest = reply;
	top->trouble.message[0] = '\0';
	if (shorten_backlog(top, counterd_reply_sample(reply)))
		return 0;
	if (news->new_layout || news->back ||
	    clock_usec(CLOCK_MONOTONIC) - top->described_at >= DESCRIBE_EVERY)
		describe(top);
	if (!top->set) {
		counterd_reply_free(TAKE_PTR(top->latest));
		return 0;
	}
	r = timeline_add(&top->timeline, top->set, counterd_reply_sample(reply));
	if (r == 0)
		timeline_trim(&top->timeline, window_usec(top));
	return r;
}

static int update_samples(struct top *top, struct error *error)
{
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	int result = 0;

	if (top->frozen || start < top->retry_at)
		return 0;
	if (top->retry_at > 0)
		subscribe(top);
	while (clock_usec(CLOCK_MONOTONIC) - start < WORK_USEC) {
		struct counterd_reply *reply = NULL;
		int r = follow_next(&top->follow, &reply, error);

		if (r == STREAM_IDLE)
			return result;
		result = TOP_CHANGED;
		if (r == STREAM_REPLY) {
			r = take_sample(top, reply);
			if (r == -E2BIG)
				return error_set(error, r,
				                 "the set is too large; lower its max-rows");
			if (r < 0)
				return error_no_memory(error);
			continue;
		}
		top->trouble = *error;
		if (r == STREAM_LOST)
			return result;
		if (r != -ENOENT)
			return r;
		/* The set was removed. There may be others, and it may come back. */
		describe(top);
		subscribe(top);
		top->retry_at = start + RETRY_AFTER;
		return result;
	}
	return result | TOP_MORE;
}

int top_update(struct top *top, struct error *error)
{
	int result = update_samples(top, error);

	while (result >= 0) {
		json_auto_t *changes = NULL;
		int r = firing_next(&top->firing, &changes, error);

		if (r <= 0)
			return r ?: result;
		result |= TOP_CHANGED;
	}
	return result;
}
