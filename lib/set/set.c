#include "set/set.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/duration.h"
#include "base/loop.h"
#include "base/random.h"
#include "counter/timer.h"
#include "engine/engine.h"
#include "set/sample_builder.h"
#include "set/wall_clock.h"
#include "state/decode.h"

/* A tick waits for a new container's name, so that its first counts are in their own interval. */
#define POSTPONE_STEP_USEC (2 * USEC_PER_MSEC)
#define POSTPONE_LIMIT_USEC (250 * USEC_PER_MSEC)

struct set {
	struct set_config *config;
	uint64_t config_digest;
	const struct set_ops *ops;
	void *userdata;

	struct engine *engine;
	struct layout *layout;
	struct history *history;
	int history_error;
	struct alerts *alerts;
	struct timer *timer;
	struct pace pace;
	/* As the set starts; the engine has it from then on. */
	bool enabled;

	uint64_t boot;
	uint64_t seq;
	/*
	 * On the monotonic clock: when this interval began, 0 before the first, and when it is to
	 * end.
	 */
	uint64_t since_usec;
	uint64_t deadline_usec;
	/* Periods that passed before the timer was set are not the loop's lateness. */
	bool catching_up;
	bool ticking;
	uint64_t late_ticks;
	/* Since when the tick has been waiting, or 0. */
	uint64_t postponed_usec;
	struct event *retry;

	/* The last sample, and the memory behind it. */
	struct sample_builder builder;
	struct readout readout;
	struct engine_status status;
};

static HOT int reserve_sample(struct set *set)
{
	size_t n_rows = engine_sync(set->engine) + (set->config->remainder_events != NULL);

	return sample_builder_reserve(&set->builder, set->layout, n_rows);
}

static HOT const struct sample *make_sample(struct set *set, struct instant now, bool partial)
{
	struct sample *sample = &set->builder.sample;

	sample->layout = set->layout;
	sample->first_seq = sample->seq = set->seq;
	sample->time_usec = now.realtime;
	sample->clock = now.clock;
	sample->duration_usec = set->since_usec ? now.monotonic - set->since_usec : 0;
	sample->extra_intervals = set->pace.period_usec / set->config->interval_usec - 1;
	sample->partial = partial;
	sample->has_targets = !set->config->whole_machine && !set->readout.seeks_targets;
	sample_builder_fill(&set->builder, &set->readout);
	return sample;
}

static HOT bool postpone(struct set *set, uint64_t now_usec)
{
	if (!engine_awaits_names(set->engine))
		return false;
	set->postponed_usec = set->postponed_usec ?: now_usec;
	if (now_usec - set->postponed_usec >= POSTPONE_LIMIT_USEC)
		return false;
	loop_schedule(set->retry, POSTPONE_STEP_USEC);
	return true;
}

static HOT bool tick(struct set *set, bool may_wait)
{
	struct instant now = instant_now(set->boot);
	const struct sample *sample;

	/* With no memory to tell of it, the interval goes on, and nothing is lost. */
	if (reserve_sample(set) < 0 || (may_wait && postpone(set, now.monotonic)) ||
	    engine_tick(set->engine, now.monotonic, &set->readout) < 0)
		return false;
	pace_cancel(&set->pace);
	if (TAKE(set->postponed_usec, 0))
		evtimer_del(set->retry);
	set->seq++;
	sample = make_sample(set, now, false);
	set->since_usec = now.monotonic;

	if (set->history)
		set->history_error = history_add(set->history, sample);
	alerts_judge(set->alerts, sample, set->ops->alert, set->userdata);
	if (set->ops->tick)
		set->ops->tick(set->userdata, set, sample);
	engine_ticked(set->engine);
	return true;
}

void set_tick(struct set *set)
{
	tick(set, false);
}

const struct sample *set_read(struct set *set)
{
	struct instant now = instant_now(set->boot);

	if (reserve_sample(set) < 0 || engine_peek(set->engine, now.monotonic, &set->readout) < 0)
		return NULL;
	return make_sample(set, now, true);
}

static HOT void on_timer(void *userdata, uint64_t expiries)
{
	struct set *set = userdata;

	set->deadline_usec += expiries * set->config->interval_usec;
	if (!TAKE(set->catching_up, false))
		set->late_ticks +=
		        expiries - 1 + (set->postponed_usec || pace_is_waiting(&set->pace));
	pace_request(&set->pace);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	pace_request(&((struct set *)userdata)->pace);
}

static HOT bool on_turn(void *userdata)
{
	struct set *set = userdata;

	return (!set->ops->may_tick || set->ops->may_tick(set->userdata)) && tick(set, true);
}

/* Leaves out the deadlines before the one that is nearest to that time. */
static void on_rest(void *userdata, uint64_t until_usec)
{
	struct set *set = userdata;
	uint64_t interval_usec = set->config->interval_usec;
	uint64_t n_skipped =
	        counts_gain(until_usec + interval_usec / 2, set->deadline_usec) / interval_usec;

	set->late_ticks += n_skipped;
	set->deadline_usec += n_skipped * interval_usec;
	timer_set(set->timer, set->deadline_usec, interval_usec);
}

static void on_pace_changed(void *userdata)
{
	struct set *set = userdata;

	if (set->ops->pace_changed)
		set->ops->pace_changed(set->userdata, set);
}

static const struct pace_ops pace_ops = { on_turn, on_rest, on_pace_changed };

/* One that was ticking goes on in step. */
static void resume_ticks(struct set *set)
{
	set->ticking = set->catching_up = true;
	timer_set(set->timer, set->deadline_usec, set->config->interval_usec);
}

void set_hasten(struct set *set, uint64_t deadline_usec)
{
	if (deadline_usec >= set->deadline_usec)
		return;
	set->deadline_usec = deadline_usec;
	resume_ticks(set);
}

static void on_ready(void *userdata)
{
	struct set *set = userdata;
	bool first = set->since_usec == 0;

	if (first) {
		set->since_usec = clock_usec(CLOCK_MONOTONIC);
		set->deadline_usec = set->since_usec + set->config->interval_usec;
		set_collect(set);
	} else if (engine_has_fresh_columns(set->engine)) {
		/* A delta over a part of the interval would make rates and metrics wrong. */
		set_tick(set);
	}
	engine_begin_interval(set->engine, first);
	if (!set->ticking) {
		resume_ticks(set);
		set->catching_up = !first;
	}
	if (set->ops->ready)
		set->ops->ready(set->userdata, set);
}

static void on_changed(void *userdata, bool fds_too)
{
	struct set *set = userdata;

	if (set->ops->changed)
		set->ops->changed(set->userdata, set, fds_too);
}

static void on_save_now(void *userdata)
{
	struct set *set = userdata;

	if (set->ops->save)
		set->ops->save(set->userdata, set);
}

void set_collect(struct set *set)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC);

	engine_sync(set->engine);
	engine_collect(set->engine, now);
}

HOT bool set_can_be_saved(const struct set *set)
{
	return !engine_is_taking_over(set->engine);
}

static HOT void save_alerts(const struct set *set, struct buffer *out)
{
	size_t section = state_begin_section(out, SECTION_ALERTS);

	alerts_save(set->alerts, out);
	snapshot_end_section(out, section);
	if (set->config->n_alerts > 0) {
		section = state_begin_section(out, SECTION_ALERT_DETAILS);
		alerts_save_details(set->alerts, out);
		snapshot_end_section(out, section);
	} else if (alert_ring_last_number(alerts_ring(set->alerts)) == 0) {
		return;
	}
	section = state_begin_section(out, SECTION_ALERT_FIRINGS);
	alerts_save_firings(set->alerts, out);
	snapshot_end_section(out, section);
	section = state_begin_section(out, SECTION_ALERT_RING);
	alert_ring_save(alerts_ring(set->alerts), out);
	snapshot_end_section(out, section);
}

/* A tick that is waiting, or was left out, is still due for the set that takes over. */
static HOT uint64_t first_unmet_deadline(const struct set *set)
{
	uint64_t ahead_usec = counts_gain(set->deadline_usec, set->since_usec + 1);

	return set->deadline_usec - (ahead_usec - ahead_usec % set->config->interval_usec);
}

HOT void set_save(const struct set *set, struct journal *journal)
{
	struct buffer *out = journal->out;
	size_t section = state_begin_section(out, SECTION_SET);

	snapshot_put_string(out, set->layout->epoch);
	SNAPSHOT_PUT(out, set->layout->generation, set->config_digest, set->config->enabled,
	             set->config->interval_usec);
	SNAPSHOT_PUT(out, set->seq, set->since_usec, first_unmet_deadline(set), set->late_ticks);
	snapshot_end_section(out, section);

	engine_save(set->engine, journal);
	save_alerts(set, out);
	if (!set->history)
		return;
	section = state_begin_section(out, SECTION_HISTORY);
	history_save(set->history, out);
	snapshot_end_section(out, section);
}

static int resume_epoch(struct set *set, const struct set_state *saved)
{
	if (saved->since_usec > clock_usec(CLOCK_MONOTONIC) ||
	    saved->deadline_usec >= saved->since_usec + 2 * USEC_PER_HOUR)
		return -EBADMSG;
	set->seq = saved->seq;
	set->since_usec = saved->since_usec;
	set->deadline_usec = saved->interval_usec == set->config->interval_usec
	                             ? saved->deadline_usec
	                             : saved->since_usec + set->config->interval_usec;
	set->late_ticks = saved->late_ticks;
	return layout_new(set->config, saved->epoch,
	                  saved->generation + (saved->config_digest != set->config_digest),
	                  &set->layout);
}

static int begin_epoch(struct set *set)
{
	char epoch[EPOCH_SIZE];

	snprintf(epoch, sizeof(epoch), "%016" PRIx64 "%016" PRIx64, random_u64(), random_u64());
	return layout_new(set->config, epoch, 1, &set->layout);
}

static int load_alerts(struct set *set, struct set_state *state)
{
	struct instant now = instant_now(set->boot);
	int r = alerts_new(set->config, state->alerts.size > 0 ? &state->alerts : NULL,
	                   &set->alerts);

	if (r == 0 && state->alert_details.size > 0)
		r = alerts_load_details(set->alerts, &state->alert_details);
	if (r < 0)
		return r;
	if (state->alert_ring.size > 0)
		return alerts_load_history(set->alerts, &state->alert_ring, &state->alert_firings);
	/*
	 * A release that keeps no records drops those of the one before it, whose numbers the store
	 * may have. There were fewer of them than microseconds since the boot.
	 */
	alerts_begin_history(set->alerts, state->since_usec, now.clock, now.realtime);
	return 0;
}

static int set_init(struct set *set, struct host *host, const struct saved_set *saved)
{
	struct engine_listener listener = { on_ready, on_changed, on_save_now, set };
	struct fdbag *fds = saved ? saved->fds : NULL;
	struct set_config *config = set->config;
	AUTO_CLEAR(set_state) state = { 0 };
	AUTO_CLEAR(buffer) identity = { 0 };
	int r;

	set_config_identity(config, &identity);
	if (identity.failed)
		return -ENOMEM;
	set->config_digest = digest_add(DIGEST_INITIAL, identity.data, identity.size);
	if (saved)
		r = set_state_decode(saved->bytes, saved->version, &state)
		            ?: resume_epoch(set, &state);
	else
		r = begin_epoch(set);
	set->retry = evtimer_new(host->env.poller->base, on_retry, set);
	if (r == 0 && !set->retry)
		r = -ENOMEM;
	if (r == 0)
		r = timer_new(host->env.poller, on_timer, set, &set->timer);
	if (r == 0)
		r = engine_new(host, config, listener, saved ? &state.engine : NULL, fds,
		               &set->engine);
	if (r == 0)
		r = load_alerts(set, &state);
	if (r == 0 && (config->history_usec > 0 || config->keep_usec > 0))
		r = history_new(config->history_usec, config->history_max_bytes, set->boot,
		                state.history.size > 0 ? &state.history : NULL, fds, &set->history)
		            ?: history_reserve(set->history, set->layout);
	if (r < 0)
		return r;

	/* Enable and Disable outlast a reload, unless it is `enabled` that changed. */
	set->enabled = saved && state.config_enabled == config->enabled
	                       ? engine_is_enabled(set->engine)
	                       : config->enabled;
	return 0;
}

int set_new(struct host *host, struct set_config *config, const struct set_ops *ops, void *userdata,
            const struct saved_set *saved, struct set **ret)
{
	AUTO(set) set = calloc(1, sizeof(*set));
	int r;

	if (!set)
		return -ENOMEM;
	set->config = set_config_ref(config);
	set->boot = host->boot;
	set->ops = ops;
	set->userdata = userdata;
	set->pace =
	        (struct pace){ &pace_ops, set, config->transient ? PACE_OPENED : PACE_CONFIGURED,
		               config->interval_usec };
	pace_join(&set->pace, &host->env.poller->pacer);
	r = set_init(set, host, saved);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(set);
	return 0;
}

void set_start(struct set *set, bool paused)
{
	engine_start(set->engine, set->enabled, paused);
	/* It does not wait for what it has yet to open. */
	if (set->since_usec != 0 && !engine_is_taking_over(set->engine))
		resume_ticks(set);
}

void set_free(struct set *set)
{
	if (!set)
		return;
	pace_leave(&set->pace);
	timer_free(set->timer);
	loop_event_free(set->retry);
	engine_free(set->engine);
	alerts_free(set->alerts);
	history_free(set->history);
	layout_unref(set->layout);
	set_config_unref(set->config);
	readout_clear(&set->readout);
	sample_builder_clear(&set->builder);
	free(set);
}

void set_lend_fds(const struct set *set, struct fdbag *fds)
{
	engine_lend_fds(set->engine, fds);
	if (set->history)
		history_lend_fds(set->history, fds);
}

void set_disown_fds(struct set *set, struct fdbag *successor_fds)
{
	engine_disown_fds(set->engine, successor_fds);
}

HOT const struct set_config *set_config(const struct set *set)
{
	return set->config;
}

struct layout *set_layout(const struct set *set)
{
	return set->layout;
}

struct alerts *set_alerts(const struct set *set)
{
	return set->alerts;
}

const struct history *set_history(const struct set *set)
{
	if (set->history && set->config->history_usec == 0 &&
	    history_disk_keep_usec(set->history) == 0)
		return NULL;
	return set->history;
}

HOT struct history *set_queue(const struct set *set)
{
	return set->history;
}

uint64_t set_interval_start(const struct set *set)
{
	return set->ticking ? set->since_usec : 0;
}

uint64_t set_seq(const struct set *set)
{
	return set->seq;
}

bool set_is_ready(const struct set *set)
{
	return engine_is_ready(set->engine);
}

bool set_is_enabled(const struct set *set)
{
	return engine_is_enabled(set->engine);
}

int set_find_row(struct set *set, const char *key, struct row_target *ret)
{
	return engine_find_row(set->engine, key, ret);
}

size_t set_memory(const struct set *set)
{
	return engine_memory(set->engine);
}

int set_enable(struct set *set, bool enabled)
{
	return engine_set_state(set->engine, enabled, engine_is_paused(set->engine));
}

int set_pause(struct set *set, bool paused)
{
	return engine_set_state(set->engine, engine_is_enabled(set->engine), paused);
}

static const char *state_name(enum reason reason)
{
	return reason ? reason_name(reason) : "counting";
}

struct event_status set_event_status(const struct set *set, size_t event)
{
	struct event_status status;

	status.state = state_name(engine_column_status(set->engine, event, &status.reason));
	return status;
}

bool set_is_slowed(const struct set *set, struct error *why)
{
	const struct pace *pace = &set->pace;

	if (!pace_is_slowed(pace))
		return false;
	error_format(why,
	             "ticks come every %s instead of every %s, since each takes %s of CPU time; no "
	             "count is lost; raise interval, or count fewer rows or events",
	             duration_format(pace->period_usec).text,
	             duration_format(pace->interval_usec).text,
	             duration_format_rounded((double)pace->cost_nsec / 1e9).text);
	return true;
}

struct set_status set_status(struct set *set)
{
	struct engine_status *status = &set->status;
	struct error slowed;

	engine_status(set->engine, status);
	if (status->state != REASON_FAILED && set->history_error < 0)
		error_format(&status->reason, "%s",
		             set->history_error == -EMSGSIZE
		                     ? "samples are not kept in history: history-max is too small "
		                       "for even one"
		                     : "history lacks the rows of the last tick: out of memory");
	if (status->state != REASON_FAILED && set_is_slowed(set, &slowed))
		error_format(&status->reason, "%s%s%s", status->reason.message,
		             status->reason.message[0] ? "; " : "", slowed.message);
	return (struct set_status){
		.state = state_name(status->state),
		.reason = status->reason.message[0] ? status->reason.message : NULL,
		.origin = status->origin,
		.failed = status->state == REASON_FAILED,
		.unmatched = status->unmatched,
		.engine = status->on_bpf ? "bpf" : "perf",
		.on_bpf = status->on_bpf,
		.fell_back = status->fell_back,
		.fds = status->n_fds,
		.rows = status->n_rows,
		.omitted_rows = status->n_omitted,
		.late_ticks = set->late_ticks,
		.effective_interval_usec = set->pace.period_usec,
	};
}
