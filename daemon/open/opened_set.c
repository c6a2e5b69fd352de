#include "open/opened_set.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/loop.h"
#include "engine/bpf_need.h"
#include "open/contention.h"
#include "open/quota.h"

/* How soon after the call the first sample ends, if the client names no interval or time. */
#define FIRST_SAMPLE_USEC (1200 * USEC_PER_MSEC)
#define SHORTEST_FIRST_USEC (200 * USEC_PER_MSEC)

/* Rows come between ticks too, and those may be an hour apart. */
#define MEASURE_USEC USEC_PER_SEC

struct opened_sets {
	const struct set_table *table;
	struct opened_set *list;
	struct open_quota quota;
	bool paused;
	/*
	 * Restricted sets go to the opener one at a time, each behind the programs of the last. So
	 * a job of a configured set never has more than one of them ahead of it.
	 */
	struct opened_set *in_turn;
};

/* On the opener it may outlive its set. */
struct open_job {
	struct job job;
	struct host *host;
	/* NULL once the set has no use for it. */
	struct opened_set *opened;
	bool awaits_turn, running;
	struct open_request request;
};

struct opened_set {
	struct opened_sets *sets;
	char name[32];
	struct open_client owner;
	struct open_user *user;
	const struct opened_set_ops *ops;
	void *userdata;
	uint64_t called_usec;
	/* When the client wants its first sample, after the call; or 0. */
	uint64_t first_after_usec;

	/* Until it is counting: the request, and which of its choices is being tried. */
	struct open_job *job;
	size_t choice;
	struct set *set;
	/* Looks at the set when it is ready, and from then on at its memory. */
	struct event *check;
	size_t bytes;
	/* The loop's CPU time when the tick began. */
	uint64_t tick_usec;

	struct opened_set *prev, *next;
};

static void job_free(struct open_job *job)
{
	open_request_clear(&job->request);
	free(job);
}

static void pass_turn(struct opened_sets *sets, const struct opened_set *from);

static void drop_job(struct opened_set *opened)
{
	struct open_job *job = TAKE_PTR(opened->job);

	if (job && job->running)
		job->opened = NULL;
	else if (job)
		job_free(job);
}

static void stop(struct opened_set *opened)
{
	drop_job(opened);
	pass_turn(opened->sets, opened);
	set_free(TAKE_PTR(opened->set));
	if (opened->check)
		event_del(opened->check);
	open_quota_charge_memory(&opened->sets->quota, opened->user, &opened->bytes, 0, NULL);
}

static void end(struct opened_set *opened, const struct refusal *why)
{
	opened->ops->ended(opened->userdata, why);
	stop(opened);
}

static HOT bool may_tick(void *userdata)
{
	struct opened_set *opened = userdata;

	opened->tick_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID);
	return !opened->job && open_user_has_loop_time(opened->user);
}

static HOT void on_tick(void *userdata, UNUSED struct set *set, const struct sample *sample)
{
	struct opened_set *opened = userdata;

	opened->ops->sample(opened->userdata, sample);
	open_user_charge_loop(opened->user,
	                      clock_usec(CLOCK_THREAD_CPUTIME_ID) - opened->tick_usec);
}

static void on_ready(void *userdata, UNUSED struct set *set)
{
	event_active(((struct opened_set *)userdata)->check, 0, 0);
}

/* With no `changed` and no `save`, nothing of it is stored. */
static const struct set_ops set_ops = { .may_tick = may_tick, .tick = on_tick, .ready = on_ready };

static size_t list_running(const struct opened_sets *sets, struct set **ret)
{
	const struct opened_set *opened;
	size_t count = 0;

	DL_FOREACH (sets->list, opened)
		if (opened->set)
			ret[count++] = opened->set;
	return count;
}

static int refuse_failed(struct set *set, struct refusal *refusal)
{
	struct set_status status = set_status(set);

	if (!status.failed)
		return 0;
	if (status.origin.line == 0 ||
	    problem_list_add(&refusal->problems, status.origin, "%s", status.reason) < 0)
		return refuse(refusal, REFUSAL_FAILED, "%s", status.reason);
	refusal->kind = REFUSAL_INVALID_CONFIG;
	return -EPERM;
}

/* Until it is started, a set has changed nothing in the kernel. */
static int make_set(struct opened_set *opened, struct set_config *config, struct refusal *refusal)
{
	const struct set_table *table = opened->sets->table;
	struct set *running[opened->sets->quota.n_sets + 1];
	size_t n_running = list_running(opened->sets, running);
	struct core_usage before = host_transient_usage(table->host);
	AUTO(set) set = NULL;
	int r;

	do {
		set_free(TAKE_PTR(set));
		r = set_new(table->host, config, &set_ops, opened, NULL, &set);
		r = r ?: refuse_failed(set, refusal);
		r = r ?: contention_withhold(table, running, n_running, set, config);
	} while (r > 0);
	r = r
	            ?: open_quota_check_core(opened->user, before,
	                                     host_transient_usage(table->host), refusal);
	if (r == 0)
		opened->set = TAKE_PTR(set);
	return r;
}

static void start_choice(struct opened_set *opened)
{
	struct set_config *config = opened->job->request.choices[opened->choice].config;
	uint64_t start_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID);
	AUTO_CLEAR(refusal) refusal = { 0 };
	int r = cover_check(opened->sets->table, config, &refusal)
	                ?: make_set(opened, config, &refusal);

	if (r == 0)
		set_start(opened->set, opened->sets->paused);
	pass_turn(opened->sets, opened);
	open_user_charge_loop(opened->user, clock_usec(CLOCK_THREAD_CPUTIME_ID) - start_usec);
	if (r < 0 && !refusal.kind)
		refuse(&refusal, REFUSAL_FAILED, "cannot make the set: %s", strerror(-r));
	if (r < 0)
		end(opened, &refusal);
}

static void submit(struct open_job *job, void (*run)(struct job *), void (*finish)(struct job *))
{
	job->job = (struct job){ .run = run, .finish = finish };
	job->running = true;
	worker_submit(job->host->env.poller->opener, &job->job);
}

static void wait_for_opener(UNUSED struct job *job)
{
}

static void on_core_loaded(struct job *base)
{
	struct open_job *job = (struct open_job *)base;
	struct host *host = job->host;

	job->running = false;
	if (job->opened)
		start_choice(job->opened);
	else
		job_free(job);
	host_forget_preload(host);
}

/* Loading BPF programs would hold up the loop. */
static void try_choice(struct opened_set *opened)
{
	struct open_job *job = opened->job;

	if (job->host->core ||
	    bpf_need_of(job->request.choices[opened->choice].config) == BPF_UNNEEDED) {
		start_choice(opened);
		return;
	}
	host_preload(job->host);
	submit(job, wait_for_opener, on_core_loaded);
}

static void read_request(struct job *job)
{
	open_request_read(&((struct open_job *)job)->request);
}

static void on_request_read(struct job *base)
{
	struct open_job *job = (struct open_job *)base;

	job->running = false;
	open_request_finish(&job->request);
	if (!job->opened)
		job_free(job);
	else if (job->request.refusal.kind)
		end(job->opened, &job->request.refusal);
	else
		try_choice(job->opened);
}

/* Does nothing unless the turn is `from`'s. */
static void pass_turn(struct opened_sets *sets, const struct opened_set *from)
{
	struct opened_set *next = sets->list;

	if (sets->in_turn != from)
		return;
	while (next && !(next->job && TAKE(next->job->awaits_turn, false)))
		next = next->next;
	sets->in_turn = next;
	if (next)
		submit(next->job, read_request, on_request_read);
}

/* The words are the same whether the target is elsewhere or nowhere. */
static void try_next_choice(struct opened_set *opened)
{
	const struct open_request *request = &opened->job->request;
	const struct set_config *config = request->choices[0].config;
	AUTO_CLEAR(refusal) refusal = { 0 };
	char pid[16];

	set_free(TAKE_PTR(opened->set));
	if (++opened->choice < request->n_choices) {
		try_choice(opened);
		return;
	}
	snprintf(pid, sizeof(pid), "%d", config->n_pids > 0 ? config->pids[0] : 0);
	refuse(&refusal, REFUSAL_NOT_COVERED,
	       "the set %s has these events, but no %s \"%.200s\"%s now; only root may ask for "
	       "other targets",
	       config->base->name, scope_name(config->scope),
	       config->n_pids > 0 ? pid : config->patterns[0],
	       config->n_pids + config->n_patterns > 1 ? " nor the rest of that list" : "");
	end(opened, &refusal);
}

static bool has_targets(struct set *set)
{
	const struct sample *sample = set_read(set);

	return sample && sample->targets > 0;
}

static void begin_counting(struct opened_set *opened)
{
	uint64_t wait_usec = opened->first_after_usec ?: FIRST_SAMPLE_USEC;

	if (opened->first_after_usec > 0 || !opened->job->request.has_interval)
		set_hasten(opened->set, MAX(opened->called_usec + wait_usec,
		                            clock_usec(CLOCK_MONOTONIC) + SHORTEST_FIRST_USEC));
	drop_job(opened);
	opened->ops->counting(opened->userdata, opened->set);
}

static void on_check(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct opened_set *opened = userdata;
	AUTO_CLEAR(refusal) refusal = { 0 };

	if ((opened->job && refuse_failed(opened->set, &refusal) < 0) ||
	    open_quota_charge_memory(&opened->sets->quota, opened->user, &opened->bytes,
	                             set_memory(opened->set), &refusal) < 0) {
		end(opened, &refusal);
		return;
	}
	if (opened->job && opened->job->request.choices[opened->choice].unproved &&
	    !has_targets(opened->set)) {
		try_next_choice(opened);
		return;
	}
	if (opened->job)
		begin_counting(opened);
	loop_schedule(opened->check, MEASURE_USEC);
}

static bool is_taken(const struct opened_sets *sets, const char *name)
{
	const struct opened_set *opened;

	DL_FOREACH (sets->list, opened)
		if (strcmp(opened->name, name) == 0)
			return true;
	return set_table_find(sets->table, name);
}

/* A serial number would tell how many sets others have opened. */
static void choose_name(struct opened_set *opened)
{
	snprintf(opened->name, sizeof(opened->name), "open:%d", opened->owner.pid);
	for (unsigned n = 2; is_taken(opened->sets, opened->name); n++)
		snprintf(opened->name, sizeof(opened->name), "open:%d.%u", opened->owner.pid, n);
}

DEFINE_AUTO(opened_set, opened_set_free)

int opened_set_new(struct opened_sets *sets, const struct open_client *client,
                   const struct open_parameters *parameters, const struct opened_set_ops *ops,
                   void *userdata, struct opened_set **ret, struct refusal *refusal)
{
	struct host *host = sets->table->host;
	AUTO(opened_set) opened = NULL;
	struct open_user *user = NULL;
	int r = open_quota_admit(&sets->quota, client, &user, refusal);

	if (r < 0)
		return r;
	opened = malloc(sizeof(*opened));
	if (!opened) {
		open_quota_release(&sets->quota, user);
		return -ENOMEM;
	}
	*opened = (struct opened_set){
		.sets = sets,
		.owner = *client,
		.user = user,
		.ops = ops,
		.userdata = userdata,
		.called_usec = clock_usec(CLOCK_MONOTONIC),
		.first_after_usec = parameters->first_after_usec,
		.job = calloc(1, sizeof(*opened->job)),
		.check = evtimer_new(host->env.poller->base, on_check, opened),
	};
	choose_name(opened);
	DL_APPEND(sets->list, opened);
	if (!opened->job || !opened->check)
		return -ENOMEM;
	opened->job->host = host;
	opened->job->opened = opened;
	r = open_request_init(&opened->job->request, sets->table, opened->name, client, parameters,
	                      refusal);
	if (r < 0)
		return r;
	opened->job->awaits_turn = !client->privileged;
	if (client->privileged)
		submit(opened->job, read_request, on_request_read);
	else
		pass_turn(sets, NULL);
	*ret = TAKE_PTR(opened);
	return 0;
}

void opened_set_free(struct opened_set *opened)
{
	if (!opened)
		return;
	stop(opened);
	loop_event_free(opened->check);
	open_quota_release(&opened->sets->quota, opened->user);
	DL_DELETE(opened->sets->list, opened);
	free(opened);
}

const struct open_client *opened_set_owner(const struct opened_set *opened)
{
	return &opened->owner;
}

struct set *opened_set_get(const struct opened_set *opened)
{
	return opened->job ? NULL : opened->set;
}

int opened_sets_new(const struct set_table *table, struct opened_sets **ret)
{
	struct opened_sets *sets = calloc(1, sizeof(*sets));

	if (!sets)
		return -ENOMEM;
	sets->table = table;
	*ret = sets;
	return 0;
}

void opened_sets_free(struct opened_sets *sets)
{
	if (!sets)
		return;
	open_quota_clear(&sets->quota);
	free(sets);
}

int opened_sets_pause(struct opened_sets *sets, bool paused)
{
	const struct opened_set *opened;
	int result = 0;

	sets->paused = paused;
	DL_FOREACH (sets->list, opened)
		if (opened->set)
			result = set_pause(opened->set, paused) ?: result;
	return result;
}

static int review(const struct opened_set *opened, struct refusal *refusal)
{
	const struct opened_sets *sets = opened->sets;
	struct set *running[sets->quota.n_sets + 1];

	/* Samples find their streams by name. */
	if (set_table_find(sets->table, opened->name))
		return refuse(refusal, REFUSAL_SET_REMOVED, "%s", opened->name);
	if (!opened->set)
		return 0;
	if (cover_check(sets->table, set_config(opened->set), refusal) < 0)
		return -EPERM;
	if (contention_crowds(sets->table, running, list_running(sets, running), opened->set))
		return refuse(
		        refusal, REFUSAL_FAILED,
		        "the configured sets now need the hardware counters that this set had");
	return 0;
}

void opened_sets_review(struct opened_sets *sets)
{
	struct opened_set *opened;

	DL_FOREACH (sets->list, opened) {
		AUTO_CLEAR(refusal) refusal = { 0 };

		if ((opened->job || opened->set) && review(opened, &refusal) < 0)
			end(opened, &refusal);
	}
}

struct opened_set *opened_sets_next(const struct opened_sets *sets, const struct opened_set *after,
                                    const struct open_client *client)
{
	struct opened_set *opened = after ? after->next : sets->list;

	while (opened && (!opened_set_get(opened) ||
	                  (!client->privileged && client->uid != opened->owner.uid)))
		opened = opened->next;
	return opened;
}

struct set *opened_sets_find(const struct opened_sets *sets, const char *name,
                             const struct open_client *client)
{
	const struct opened_set *opened = NULL;

	while ((opened = opened_sets_next(sets, opened, client)))
		if (strcmp(opened->name, name) == 0)
			return opened->set;
	return NULL;
}
