#include "set/set.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/digest.h"
#include "counter/timer.h"
#include "engine/readout.h"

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
	/* As the set starts; the engine has it from then on. */
	bool enabled;

	uint64_t seq;
	/*
	 * On the monotonic clock: when this interval began, 0 before the first, and when it is to
	 * end.
	 */
	uint64_t since_usec;
	uint64_t deadline_usec;
	/* Periods that passed before the timer was set are not the loop's lateness. */
	bool catching_up;
	uint64_t late_ticks;

	/* The last sample, and the memory behind it. */
	struct sample sample;
	struct readout readout;
	size_t rows_capacity;
	double *metrics;
	size_t metrics_capacity;
	struct error reason;
};

struct instant {
	uint64_t monotonic;
	uint64_t realtime;
};

static struct instant instant_now(void)
{
	return (struct instant){ clock_usec(CLOCK_MONOTONIC), clock_usec(CLOCK_REALTIME) };
}

static HOT int reserve_sample(struct set *set)
{
	size_t n_rows = set->engine->rows.count;

	if (ARRAY_RESERVE(set->sample.rows, set->rows_capacity, n_rows) < 0)
		return -ENOMEM;
	return ARRAY_RESERVE(set->metrics, set->metrics_capacity,
	                     n_rows * set->layout->n_metrics + 1);
}

static HOT void make_sample(struct set *set, struct instant now, bool partial)
{
	const struct readout *readout = &set->readout;
	struct sample *sample = &set->sample;

	sample->layout = set->layout;
	sample->first_seq = sample->seq = set->seq;
	sample->time_usec = now.realtime;
	sample->duration_usec = set->since_usec ? now.monotonic - set->since_usec : 0;
	sample->partial = partial;
	sample->omitted_rows = set->engine->n_omitted;
	sample->n_rows = readout->n_rows;
	for (size_t i = 0; i < readout->n_rows; i++) {
		const struct row *row = readout->rows[i];

		sample->rows[i] = (struct sample_row){
			.key = row->key,
			.name = row->name,
			.id = row->id,
			.serial = row->serial,
			.gone = row->gone,
			.cut_short = row->gone || row->cut_short,
			.values = readout->values + i * set->layout->n_events,
			.metrics = set->metrics + i * set->layout->n_metrics,
		};
	}
	sample_compute_metrics(sample);
}

static void ignore_alert(UNUSED void *userdata, UNUSED const struct alert *alert)
{
}

HOT void set_tick(struct set *set)
{
	struct instant now = instant_now();

	engine_collect(set->engine, now.monotonic, true);
	/* With no memory to tell of it, the interval goes on, and nothing is lost. */
	if (reserve_sample(set) < 0 || readout_tick(&set->readout, set->engine) < 0)
		return;
	set->seq++;
	make_sample(set, now, false);
	set->since_usec = now.monotonic;

	if (set->history)
		set->history_error = history_add(set->history, &set->sample);
	alerts_judge(set->alerts, &set->sample, set->ops->alert ?: ignore_alert, set->userdata);
	if (set->ops->tick)
		set->ops->tick(set->userdata, set, &set->sample);
	readout_done(set->engine);
}

const struct sample *set_read(struct set *set)
{
	struct instant now = instant_now();

	if (reserve_sample(set) < 0 || readout_peek(&set->readout, set->engine, now.monotonic) < 0)
		return NULL;
	make_sample(set, now, true);
	return &set->sample;
}

static HOT void on_timer(void *userdata, uint64_t expiries)
{
	struct set *set = userdata;

	set->deadline_usec += expiries * set->config->interval_usec;
	if (!TAKE(set->catching_up, false))
		set->late_ticks += expiries - 1;
	set_tick(set);
}

static void on_ready(void *userdata)
{
	struct set *set = userdata;
	bool first = set->since_usec == 0;

	if (first) {
		set->since_usec = clock_usec(CLOCK_MONOTONIC);
		set->deadline_usec = set->since_usec + set->config->interval_usec;
		engine_collect(set->engine, set->since_usec, true);
		timer_set(set->timer, set->deadline_usec, set->config->interval_usec);
	} else if (readout_has_fresh(set->engine)) {
		/* A delta over a part of the interval would make rates and metrics wrong. */
		set_tick(set);
	}
	readout_begin(set->engine, first);
	if (set->ops->ready)
		set->ops->ready(set->userdata, set);
}

static void on_changed(void *userdata, bool fds_too)
{
	struct set *set = userdata;

	if (set->ops->changed)
		set->ops->changed(set->userdata, set, fds_too);
}

void set_collect(struct set *set)
{
	engine_collect(set->engine, clock_usec(CLOCK_MONOTONIC), true);
}

HOT void set_save(const struct set *set, struct buffer *out)
{
	size_t section;

	snapshot_put_string(out, set->layout->epoch);
	SNAPSHOT_PUT(out, set->layout->generation, set->config_digest, set->config->enabled,
	             set->config->interval_usec);
	SNAPSHOT_PUT(out, set->seq, set->since_usec, set->deadline_usec, set->late_ticks);

	section = snapshot_begin_section(out);
	engine_save(set->engine, out);
	snapshot_end_section(out, section);
	section = snapshot_begin_section(out);
	alerts_save(set->alerts, out);
	snapshot_end_section(out, section);
	section = snapshot_begin_section(out);
	if (set->history)
		history_save(set->history, out);
	snapshot_end_section(out, section);
}

/* Makes the layout, and returns whether `enabled` in the config is as it was. */
static int load_head(struct set *set, struct snapshot *in)
{
	const char *epoch = snapshot_get_string(in);
	uint64_t generation = snapshot_get(in), digest = snapshot_get(in);
	bool same_switch = snapshot_get(in) == set->config->enabled;
	bool same_interval = snapshot_get(in) == set->config->interval_usec;
	int r;

	set->seq = snapshot_get(in);
	set->since_usec = snapshot_get_below(in, clock_usec(CLOCK_MONOTONIC) + 1);
	set->deadline_usec = snapshot_get_below(in, set->since_usec + 2 * USEC_PER_HOUR);
	set->late_ticks = snapshot_get(in);
	if (!epoch || in->failed)
		return -EBADMSG;
	if (!same_interval)
		set->deadline_usec = set->since_usec + set->config->interval_usec;
	r = layout_new(set->config, epoch, generation + (digest != set->config_digest),
	               &set->layout);
	return r < 0 ? r : same_switch;
}

static int begin_epoch(struct set *set)
{
	char epoch[EPOCH_SIZE];
	uint64_t random[2];

	arc4random_buf(random, sizeof(random));
	snprintf(epoch, sizeof(epoch), "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
	return layout_new(set->config, epoch, 1, &set->layout);
}

/* NULL if nothing was saved there. */
static struct snapshot *next_section(struct snapshot *saved, struct snapshot *section)
{
	if (saved)
		*section = snapshot_get_section(saved);
	return saved && (section->size > 0 || section->failed) ? section : NULL;
}

static int set_init(struct set *set, struct host *host, struct snapshot *saved, struct fdbag *fds)
{
	struct engine_listener listener = { on_ready, on_changed, set };
	struct set_config *config = set->config;
	AUTO_CLEAR(buffer) identity = { 0 };
	struct snapshot section;
	bool same_switch;
	int r;

	set_config_identity(config, &identity);
	if (identity.failed)
		return -ENOMEM;
	set->config_digest = digest_add(DIGEST_INITIAL, identity.data, identity.size);
	r = saved ? load_head(set, saved) : begin_epoch(set);
	same_switch = r > 0;
	if (r >= 0)
		r = timer_new(host->poller, on_timer, set, &set->timer);
	if (r >= 0)
		r = engine_new(host, config, listener, next_section(saved, &section), fds,
		               &set->engine);
	if (r >= 0)
		r = alerts_new(config, next_section(saved, &section), &set->alerts);
	if (r >= 0 && config->history_usec > 0)
		r = history_new(config->history_usec, config->history_max_bytes,
		                next_section(saved, &section), fds, &set->history);
	if (r < 0)
		return r;

	/* Enable and Disable outlast a reload, unless it is `enabled` that changed. */
	set->enabled = same_switch ? set->engine->enabled : config->enabled;
	return 0;
}

int set_new(struct host *host, struct set_config *config, const struct set_ops *ops, void *userdata,
            struct snapshot *saved, struct fdbag *fds, struct set **ret)
{
	AUTO(set) set = calloc(1, sizeof(*set));
	int r;

	if (!set)
		return -ENOMEM;
	set->config = set_config_ref(config);
	set->ops = ops;
	set->userdata = userdata;
	r = set_init(set, host, saved, fds);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(set);
	return 0;
}

void set_start(struct set *set, bool paused)
{
	engine_start(set->engine, set->enabled, paused);
	/* One that was ticking goes on in step, without waiting for what it has yet to open. */
	if (set->since_usec != 0) {
		set->catching_up = true;
		timer_set(set->timer, set->deadline_usec, set->config->interval_usec);
	}
}

void set_free(struct set *set)
{
	if (!set)
		return;
	timer_free(set->timer);
	engine_free(set->engine);
	alerts_free(set->alerts);
	history_free(set->history);
	layout_unref(set->layout);
	set_config_unref(set->config);
	readout_clear(&set->readout);
	free(set->sample.rows);
	free(set->metrics);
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
	return set->history;
}

uint64_t set_seq(const struct set *set)
{
	return set->seq;
}

bool set_is_ready(const struct set *set)
{
	return set->engine->ready;
}

int set_enable(struct set *set, bool enabled)
{
	return engine_set_state(set->engine, enabled, set->engine->paused);
}

int set_pause(struct set *set, bool paused)
{
	return engine_set_state(set->engine, set->engine->enabled, paused);
}

static const char *state_name(enum reason reason)
{
	return reason ? reason_name(reason) : "counting";
}

struct event_status set_event_status(const struct set *set, size_t event)
{
	struct event_status status;

	status.state = state_name(readout_column(set->engine, event, &status.reason));
	return status;
}

struct set_status set_status(struct set *set)
{
	const struct engine *engine = set->engine;
	enum reason state = engine->enabled ? REASON_NONE : REASON_DISABLED;
	struct set_status status = {
		.engine = engine->ops->name,
		.fds = engine->n_fds + engine->n_other_fds,
		.rows = engine->rows.count,
		.omitted_rows = engine->n_omitted,
		.late_ticks = set->late_ticks,
	};

	for (size_t i = 0; i < set->layout->n_events; i++) {
		const char *note;

		if (readout_column(engine, i, &note) == REASON_PAUSED)
			state = REASON_PAUSED;
	}
	status.failed = readout_failure(engine, &set->reason, &status.origin);
	if (!status.failed)
		readout_note(engine, &set->reason);
	if (!status.failed && set->history_error < 0)
		error_format(&set->reason, "samples are not kept in history: %s",
		             set->history_error == -EMSGSIZE
		                     ? "history-max is too small for even one"
		                     : strerror(-set->history_error));
	status.state = state_name(status.failed ? REASON_FAILED : state);
	status.reason = set->reason.message[0] ? set->reason.message : NULL;
	return status;
}
