#include "engine/attach.h"

#include "base/clock.h"
#include "event/uprobe.h"
#include "target/task/fork_race.h"

/* A busy process gets both this many tries and this long; and none gets longer than the limit. */
#define SETTLE_TRIES 300
#define SETTLE_USEC (500 * USEC_PER_MSEC)
#define SETTLE_LIMIT_USEC (5 * USEC_PER_SEC)

/* How long a verdict on births may keep a target pending, and the time between looks. */
#define VERDICT_USEC (250 * USEC_PER_MSEC)
#define VERDICT_WAIT_USEC 200

/* Between looks at whether the fds on their way to being closed have made room. */
#define CLOSE_WAIT_USEC 1000

/* What the worker must know of a group, without the plan, which it may not touch. */
struct order {
	bool start;
	uint64_t probe_version;
};

struct attach {
	struct job job;
	struct source *source;
	_Atomic bool cancelled;
	attach_fn done;

	struct host *host;
	/* The evlist borrows its filters and paths from this. */
	struct set_config *config;
	struct open_request *roster;
	enum target_kind kind;
	bool for_glob;
	size_t n_reserved;

	/* Each try and look is a job of its own, so that a hard target keeps no other waiting. */
	unsigned n_tries;
	uint64_t first_try_usec, last_try_usec;
	bool again;
	/* The job in hand only looks at births, and leaves the evlist alone. */
	bool looking;

	struct attach_result result;
	struct order orders[];
};

static void set_reserved(struct attach *attach, size_t count)
{
	attach->host->fds_used += count - TAKE(attach->n_reserved, count);
}

static int reserve_fds(struct attach *attach)
{
	/* Read first: the closer may finish just after the room was found lacking. */
	bool closing = attach->host->poller->n_closing > 0;

	set_reserved(attach, 0);
	attach->result.n_wanted = evlist_n_wanted(attach->result.evlist);
	if (!host_has_room(attach->host, attach->result.n_wanted, attach->for_glob)) {
		if (!closing)
			return -EMFILE;
		usleep(CLOSE_WAIT_USEC);
		return -EAGAIN;
	}
	set_reserved(attach, attach->result.n_wanted);
	return 0;
}

/* An offset from another version of the file could put the probe inside an instruction. */
static void refuse_stale_uprobes(struct attach *attach)
{
	const struct order *order = attach->orders;

	for (struct evgroup *group = attach->result.evlist->groups; group; group = group->next) {
		struct evsel *evsel = group->members;

		if (evsel && evsel->probe_path &&
		    uprobe_file_version(evsel->probe_path) != order->probe_version) {
			evsel->error = -ESTALE;
			group->refused = TAKE_PTR(group->members);
		}
		order++;
	}
}

static int open_and_start(struct attach *attach, int cgroup_fd)
{
	struct evlist *evlist = attach->result.evlist;
	const struct order *order = attach->orders;
	int r = reserve_fds(attach);

	if (r < 0)
		return r;
	refuse_stale_uprobes(attach);
	r = evlist_open(evlist, cgroup_fd);
	for (struct evgroup *group = evlist->groups; r == 0 && group; group = group->next) {
		if (!order++->start || !group->members)
			continue;
		if (group->members->attr.enable_on_exec)
			group->enabled = true;
		else
			r = evgroup_set_enabled(group, true);
	}
	return r;
}

/* Whether nothing was born since the last listing that may or may not have inherited the events. */
static int held_still(const struct attach *attach, bool with_children)
{
	AUTO_CLEAR(thread_map) threads = { 0 };
	AUTO_CLEAR(thread_map) children = { 0 };
	int r = open_request_list(attach->roster, &threads, &children);

	if (r < 0)
		return r == -ESRCH ? true : r;
	return thread_map_covers(&attach->result.evlist->threads, &threads) &&
	       (!with_children || thread_map_covers(&attach->result.children, &children));
}

static void take_verdict(struct attach_result *result, enum fork_race_verdict verdict)
{
	result->unsure = verdict == FORK_RACE_POSSIBLE;
	if (verdict != FORK_RACE_UNDECIDED)
		fork_race_free(TAKE_PTR(result->births));
}

static int check_births(struct attach *attach, bool with_children)
{
	struct attach_result *result = &attach->result;
	int r = fork_race_new(&result->evlist->threads, with_children, &result->births);

	if (r == 0)
		r = held_still(attach, with_children);
	take_verdict(result, r > 0 ? fork_race_check(result->births) : FORK_RACE_POSSIBLE);
	return r < 0 ? r : 0;
}

static int open_tasks(struct attach *attach)
{
	struct attach_result *result = &attach->result;
	int r;

	evlist_close(result->evlist);
	thread_map_clear(&result->evlist->threads);
	thread_map_clear(&result->children);
	result->unsure = false;
	r = open_request_list(attach->roster, &result->evlist->threads, &result->children);
	if (r == 0)
		r = open_and_start(attach, -1);
	if (r < 0)
		return r;

	EVLIST_FOR_EACH_EVSEL (result->evlist, group, evsel)
		if (evsel->attr.inherit)
			return check_births(attach, !evsel->attr.inherit_thread);
	return 0;
}

static int open_cgroup(struct attach *attach)
{
	AUTO_CLOSE int fd = open_request_open_cgroup(attach->roster);
	int r = fd < 0 ? fd : open_and_start(attach, fd);

	/* To a cgroup that is being removed, every event is unknown. */
	for (const struct evgroup *group = attach->result.evlist->groups; group;
	     group = group->next) {
		if (r == 0 && group->refused && group->refused->error == -ENOENT) {
			AUTO_CLOSE int again = open_request_open_cgroup(attach->roster);

			r = again < 0 ? again : 0;
		}
	}
	return r == -ENOENT ? -ESRCH : r;
}

/*
 * A thread born while we open has the events only if its parent had them by then. Leaving it out
 * undercounts and adding it overcounts, so the one exact way is to start again.
 */
static bool should_go_on(struct attach *attach)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC), spent = now - attach->first_try_usec;

	if (spent > SETTLE_LIMIT_USEC)
		return false;
	if (attach->result.births)
		return now - attach->last_try_usec < VERDICT_USEC;
	if (attach->result.error < 0)
		return attach->result.error == -EAGAIN;
	return attach->result.unsure && (attach->n_tries < SETTLE_TRIES || spent < SETTLE_USEC);
}

static void try_to_open(struct attach *attach)
{
	struct attach_result *result = &attach->result;

	if (attach->kind == TARGET_PROCESS || attach->kind == TARGET_THREAD)
		result->error = open_tasks(attach);
	else if (thread_map_add(&result->evlist->threads, THREAD_ANY) < 0)
		result->error = -ENOMEM;
	else if (attach->kind == TARGET_CGROUP)
		result->error = open_cgroup(attach);
	else
		result->error = open_and_start(attach, -1);
	set_reserved(attach, evlist_n_open(result->evlist));
	attach->last_try_usec = clock_usec(CLOCK_MONOTONIC);
	if (attach->n_tries++ == 0)
		attach->first_try_usec = attach->last_try_usec;
}

static void attach_run(struct job *job)
{
	struct attach *attach = (struct attach *)job;

	if (attach->cancelled)
		return;
	if (attach->looking) {
		usleep(VERDICT_WAIT_USEC);
		take_verdict(&attach->result, fork_race_check(attach->result.births));
	} else {
		try_to_open(attach);
	}
	attach->again = should_go_on(attach);
}

static void attach_finish(struct job *job)
{
	struct attach *attach = (struct attach *)job;

	if (attach->again && !attach->cancelled) {
		attach->looking = attach->result.births;
		worker_submit(attach->host->poller->opener, job);
		return;
	}
	if (attach->result.evlist)
		attach->result.evlist->poller = attach->host->poller;
	if (!attach->cancelled)
		attach->done(attach->source, &attach->result);
	if (attach->result.evlist) {
		evlist_free(attach->result.evlist);
		set_reserved(attach, 0);
	}
	thread_map_clear(&attach->result.children);
	fork_race_free(attach->result.births);
	open_request_free(attach->roster);
	set_config_unref(attach->config);
	free(attach);
}

/*
 * Threads must inherit a group that is already running. Any other that a pause or a turn may stop
 * is started on the loop, which knows whether one has come meanwhile.
 */
static bool starts_early(const struct engine *engine, const struct evgroup *group)
{
	return group->members->attr.inherit || group->members->attr.enable_on_exec ||
	       !(group->hardware || engine->plan.rotating);
}

int attach_start(struct source *source, struct evlist *evlist, attach_fn done, struct attach **ret)
{
	const struct engine *engine = source->engine;
	AUTO(evlist) owned = evlist;
	AUTO_FREE struct attach *attach = NULL;
	const struct evgroup *group;
	size_t n_groups, i = 0;

	DL_COUNT(evlist->groups, group, n_groups);
	attach = calloc(1, sizeof(*attach) + n_groups * sizeof(struct order));
	if (!attach)
		return -ENOMEM;
	if (source->target && open_request_new(source->watch, source->target, &attach->roster) < 0)
		return -ENOMEM;
	DL_FOREACH (evlist->groups, group) {
		const struct column *column = plan_column_of(&engine->plan, group->members);

		attach->orders[i++] =
		        (struct order){ .start = engine_wants_group(engine, group) &&
			                         starts_early(engine, group),
			                .probe_version = column ? column->probe_version : 0 };
	}
	attach->job = (struct job){ .run = attach_run, .finish = attach_finish };
	attach->source = source;
	attach->done = done;
	attach->host = engine->host;
	attach->config = set_config_ref(engine->config);
	attach->kind = (enum target_kind)source->key.target.kind;
	attach->for_glob = engine_follows_globs(engine) && source->target;
	attach->result.evlist = TAKE_PTR(owned);
	worker_submit(engine->host->poller->opener, &attach->job);
	*ret = TAKE_PTR(attach);
	return 0;
}

void attach_cancel(struct attach *attach)
{
	if (attach)
		attach->cancelled = true;
}

bool attach_is_counting(const struct attach *attach)
{
	return attach && attach->looking;
}

struct evlist *attach_cut_short(struct attach *attach)
{
	attach_cancel(attach);
	if (!attach_is_counting(attach))
		return NULL;
	attach->result.evlist->poller = attach->host->poller;
	return TAKE_PTR(attach->result.evlist);
}
