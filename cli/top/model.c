#include "base/clock.h"
#include "remote/ranking.h"
#include "top/top.h"

/* Just under the usual interval, so that a set's state is as fresh as its rows. */
#define LIST_EVERY (900 * USEC_PER_MSEC)

void top_clear(struct top *top)
{
	replay_clear(&top->replay);
	for (size_t i = 0; i < LEVELS_MAX; i++)
		level_clear(&top->levels[i]);
	firing_clear(&top->firing);
	stream_clear(&top->listing);
	catalog_clear(&top->catalog);
	opening_clear(&top->question);
}

/* In the past, sets that have left the config are tabs too, and the question is none. */
static size_t n_listed(const struct top *top)
{
	return top->catalog.n_sets +
	       (replay_is_active(&top->replay) ? top->catalog.n_past_sets : 0);
}

static bool has_question_tab(const struct top *top)
{
	return top->question.n_calls > 0 && !replay_is_active(&top->replay);
}

/* NULL for the question, and past the end. Other clients' questions are no tabs. */
static const struct catalog_set *set_of_tab(const struct top *top, size_t index)
{
	size_t at = has_question_tab(top);

	for (size_t i = 0; i < n_listed(top); i++)
		if (!catalog_set_is_opened(&top->catalog.sets[i]) && at++ == index)
			return &top->catalog.sets[i];
	return NULL;
}

size_t top_n_tabs(const struct top *top)
{
	size_t count = has_question_tab(top);

	for (size_t i = 0; i < n_listed(top); i++)
		count += !catalog_set_is_opened(&top->catalog.sets[i]);
	return count;
}

const char *top_tab_title(const struct top *top, size_t index)
{
	const struct catalog_set *set = set_of_tab(top, index);

	return set ? set->name : top->question_title;
}

size_t top_tab(const struct top *top)
{
	const struct level *first = top->levels;
	size_t index = has_question_tab(top);

	if (level_is_opened(first))
		return 0;
	for (size_t i = 0;
	     i < n_listed(top) && strcmp(top->catalog.sets[i].name, first->title) != 0; i++)
		index += !catalog_set_is_opened(&top->catalog.sets[i]);
	return index;
}

void top_enter_past(struct top *top)
{
	if (replay_is_active(&top->replay))
		return;
	top->frozen = false;
	top->awaits_listing = false;
	stream_clear(&top->listing);
	firing_clear(&top->firing);
	replay_enter(&top->replay, top->levels,
	             top->is_file ? past_now(&top->catalog, true).usec : 0);
}

void top_leave_past(struct top *top)
{
	struct level *first = top->levels;

	replay_clear(&top->replay);
	first->set = catalog_find(&top->catalog, first->title, NULL);
	first->trouble.message[0] = '\0';
	level_start(first);
}

/* A set of the catalog, or with NULL the question. It is live unless there is an `at`. */
static int show(struct top *top, const struct catalog_set *set, const struct when *at)
{
	struct level *first = top->levels;

	replay_clear(&top->replay);
	for (size_t i = 0; i < LEVELS_MAX; i++)
		level_clear(&top->levels[i]);
	top->depth = 0;
	top->frozen = false;
	if (top->page == PAGE_INFO)
		top->page = PAGE_ROWS;
	first->set = set;
	first->title = strdup(set ? set->name : top->question_title);
	if (!first->title)
		return -ENOMEM;
	if (at) {
		top_enter_past(top);
		replay_jump(&top->replay, *at);
		return 0;
	}
	for (size_t i = 0; !set && i < top->question.n_calls; i++)
		if (opening_add(&first->opening, &top->question.calls[i]) < 0)
			return -ENOMEM;
	first->opening.from_flags = true;
	level_start(first);
	return 0;
}

static int request_list(struct stream *stream UNUSED, struct counterd *connection)
{
	return counterd_call(connection, "io.counterd.List", NULL, 0);
}

static int choose_live(const struct top *top, const char *name, const struct catalog_set **ret,
                       struct error *error)
{
	AUTO_CLEAR(ranking) ranking = { 0 };

	if (name) {
		*ret = catalog_find(&top->catalog, name, error);
		return *ret ? 0 : -ENOENT;
	}
	if (ranking_build(&ranking, &top->catalog, top->socket, SCOPE_MACHINE,
	                  &(struct words){ 0 }) < 0)
		return error_no_memory(error);
	if (ranking.count == 0)
		return error_set(error, -ENOENT,
		                 "the config has no sets; add a [set NAME] and run "
		                 "counterctl reload, or name events with -e");
	*ret = ranking.entries->set;
	return 0;
}

static int choose_past(const struct top *top, const char *name, const char *at,
                       const struct catalog_set **ret, struct when *ret_at, struct error *error)
{
	const struct catalog *catalog = &top->catalog;
	const struct catalog_set *set = name ? catalog_find_recorded(catalog, name, error) : NULL;
	struct present now = past_now(catalog, top->is_file);

	if (name && !set)
		return -ENOENT;
	if (at && when_parse(at, now, ret_at, error) < 0)
		return error_set(error, -EINVAL, "--at: %s", error->message);
	set = set ?: ranking_best_recorded(catalog, ret_at->usec ?: now.usec);
	if (!set)
		return error_set(error, -ENOENT, "%s",
		                 top->is_file ? "the file has no samples"
		                              : "no set keeps history; add \"history = 15min\" or "
		                                "\"keep = 7d\" to one, and run counterctl reload");
	if (!catalog_set_has_history(set)) {
		past_explain_empty(set, &(struct past_range){ 0 }, now.usec, error);
		return -ENOENT;
	}
	*ret = set;
	return 0;
}

int top_start(struct top *top, const char *name, const char *at, struct error *error)
{
	const struct catalog_set *set = NULL;
	bool past = at || top->is_file;
	struct when when = { 0 };
	int r = 0;

	if (past)
		r = choose_past(top, name, at, &set, &when, error);
	else if (top->question.n_calls == 0)
		r = choose_live(top, name, &set, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < LEVELS_MAX; i++)
		top->levels[i] = (struct level){ top->socket, top->interval_usec };
	top->replay.step_usec = top->interval_usec;
	top->listed_at = clock_usec(CLOCK_MONOTONIC);
	top->listing = (struct stream){ top->socket, request_list, .answered = true };
	top->firing.stream = (struct stream){ .socket = top->socket, .answered = true };
	return show(top, set, past ? &when : NULL) < 0 ? error_no_memory(error) : 0;
}

int top_switch(struct top *top, int direction)
{
	size_t count = top_n_tabs(top), index = top_tab(top);
	struct when aim = top->replay.aim;

	/* To show a lone question anew would only lose its history. */
	if (count == 0 || (count == 1 && index == 0 && top->depth == 0))
		return 0;
	index = index < count ? (index + count + (size_t)direction) % count : 0;
	return show(top, set_of_tab(top, index), replay_is_active(&top->replay) ? &aim : NULL);
}

static void ask_for_list(struct top *top)
{
	stream_clear(&top->listing);
	top->awaits_listing = true;
	top->listed_at = clock_usec(CLOCK_MONOTONIC);
}

static int update_catalog(struct top *top, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	int r = top->awaits_listing ? stream_next(&top->listing, &reply, error) : STREAM_IDLE;

	if (r == STREAM_LOST && top->levels->held) {
		top->levels->trouble = *error;
		return LEVEL_CHANGED;
	}
	if (r != STREAM_REPLY)
		return r < 0 ? r : 0;
	top->awaits_listing = false;
	r = remote_check_reply(reply, top->socket, error)
	            ?: remote_check(catalog_parse(&top->catalog, reply), top->socket, error);
	for (size_t i = 0; r == 0 && i <= top->depth; i++)
		r = level_describe(&top->levels[i], &top->catalog, error);
	return r ?: LEVEL_CHANGED;
}

static int update_levels(struct top *top, struct error *error)
{
	const struct level *first = top->levels;
	int result = 0;

	for (size_t i = 0; i <= top->depth; i++) {
		int r = level_update(&top->levels[i], error);

		if (r < 0)
			return r;
		result |= r;
	}
	/* A mistake on the command line is told where the user can mend it. */
	if (level_is_opened(first) && first->retry_at > 0 && !top->answered)
		return error_set(error, first->opening.failure ?: -ENOENT, "%s",
		                 first->trouble.message);
	top->answered |= first->latest != NULL;
	if ((result & LEVEL_UNDESCRIBED) ||
	    (result && !top->awaits_listing &&
	     clock_usec(CLOCK_MONOTONIC) - top->listed_at >= LIST_EVERY))
		ask_for_list(top);
	return result & ~LEVEL_UNDESCRIBED;
}

static int update_live(struct top *top, struct error *error)
{
	int result = top->frozen ? 0 : update_levels(top, error);

	if (result >= 0 && !top->frozen) {
		int r = update_catalog(top, error);

		result = r < 0 ? r : result | r;
	}
	while (result >= 0) {
		json_auto_t *changes = NULL;
		int r = firing_next(&top->firing, &changes, error);

		if (r <= 0)
			return r ?: result;
		result |= LEVEL_CHANGED;
	}
	return result;
}

int top_update(struct top *top, struct error *error)
{
	return replay_is_active(&top->replay) ? replay_update(&top->replay, error)
	                                      : update_live(top, error);
}

size_t top_pollfds(const struct top *top, struct pollfd *fds, int *timeout_msec)
{
	size_t count = 0;

	if (replay_is_active(&top->replay)) {
		fds[0] = replay_pollfd(&top->replay, timeout_msec);
		return 1;
	}
	fds[count++] = stream_pollfd(&top->firing.stream, timeout_msec);
	if (top->frozen)
		return count;
	if (top->awaits_listing)
		fds[count++] = stream_pollfd(&top->listing, timeout_msec);
	for (size_t i = 0; i <= top->depth; i++)
		fds[count++] = level_pollfd(&top->levels[i], timeout_msec);
	return count;
}
