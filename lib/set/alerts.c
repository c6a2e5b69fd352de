#include "set/alerts.h"

#include <math.h>

#include "set/alert_states.h"
#include "set/wall_clock.h"
#include "set/window.h"

struct rule {
	const struct alert_config *config;
	/* One of the set's, or NULL without `over`. */
	const struct window *window;
	/* Once it holds in a window that is filling, no later count can undo that. */
	bool fires_early;
	/* For idle rows in the last tick. So none of them is pending or firing. */
	bool failed_when_idle;
};

struct alerts {
	const struct set_config *config;
	struct rule *rules;
	/* Rules that need the same sums share one. */
	struct window **windows;
	size_t n_windows;
	struct alert_states states;
};

static struct window *find_window(const struct alerts *alerts, uint64_t identity)
{
	for (size_t i = 0; i < alerts->n_windows; i++)
		if (window_identity(alerts->windows[i]) == identity)
			return alerts->windows[i];
	return NULL;
}

static bool never_falls(const struct set_config *config, const struct expr *expr)
{
	size_t n_events = config->events.count;
	enum expr_trend inputs[n_events + config->n_metrics + 1];

	for (size_t i = 0; i < n_events + config->n_metrics + 1; i++)
		inputs[i] = i < n_events ? EXPR_NEVER_FALLS : EXPR_ANY_TREND;
	for (size_t i = 0; i < config->n_metrics; i++)
		inputs[n_events + i] = expr_trend(config->metrics[i].expr, inputs);
	return expr_trend(expr, inputs) == EXPR_NEVER_FALLS;
}

static int add_window(struct alerts *alerts, struct rule *rule)
{
	AUTO(window) window = NULL;
	int r = window_new(alerts->config, rule->config, &window);

	if (r < 0)
		return r;
	rule->fires_early = rule->config->above && never_falls(alerts->config, rule->config->expr);
	rule->window = find_window(alerts, window_identity(window));
	if (!rule->window)
		rule->window = alerts->windows[alerts->n_windows++] = TAKE_PTR(window);
	return 0;
}

DEFINE_AUTO(alerts, alerts_free)

int alerts_new(const struct set_config *config, struct snapshot *saved, struct alerts **ret)
{
	AUTO(alerts) alerts = calloc(1, sizeof(*alerts));
	int r;

	if (!alerts)
		return -ENOMEM;
	alerts->config = config;
	alerts->rules = calloc(config->n_alerts + 1, sizeof(*alerts->rules));
	alerts->windows = calloc(config->n_alerts + 1, sizeof(struct window *));
	if (!alerts->rules || !alerts->windows)
		return -ENOMEM;
	for (size_t i = 0; i < config->n_alerts; i++) {
		struct rule *rule = &alerts->rules[i];

		rule->config = &config->alerts[i];
		if (rule->config->over_usec > 0 && add_window(alerts, rule) < 0)
			return -ENOMEM;
	}
	r = saved ? alert_table_load(&alerts->states.table, config, saved)
	          : alert_table_init(&alerts->states.table, config, 0);
	r = r ?: alert_ring_new(&alerts->states.ring);
	if (r == 0 && alerts->states.table.n_rules > 0)
		r = alert_ring_reserve(alerts->states.ring);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(alerts);
	return 0;
}

void alerts_free(struct alerts *alerts)
{
	if (!alerts)
		return;
	alert_table_clear(&alerts->states.table);
	alert_ring_free(alerts->states.ring);
	for (size_t i = 0; i < alerts->n_windows; i++)
		window_free(alerts->windows[i]);
	free(alerts->windows);
	free(alerts->rules);
	free(alerts);
}

HOT void alerts_save(const struct alerts *alerts, struct buffer *out)
{
	alert_table_save(&alerts->states.table, out);
}

HOT void alerts_save_details(const struct alerts *alerts, struct buffer *out)
{
	snapshot_put(out, alerts->n_windows);
	for (size_t i = 0; i < alerts->n_windows; i++) {
		size_t section;

		snapshot_put(out, window_identity(alerts->windows[i]));
		section = snapshot_begin_section(out);
		window_save(alerts->windows[i], out);
		snapshot_end_section(out, section);
	}
	alert_table_save_names(&alerts->states.table, out);
}

int alerts_load_details(struct alerts *alerts, struct snapshot *in)
{
	for (size_t count = snapshot_get_count(in); count > 0; count--) {
		struct window *window = find_window(alerts, snapshot_get(in));
		struct snapshot sums = snapshot_get_section(in);
		int r = window ? window_load(window, &sums) : 0;

		if (r < 0)
			return r;
	}
	return alert_table_load_names(&alerts->states.table, in);
}

HOT struct alert_ring *alerts_ring(const struct alerts *alerts)
{
	return alerts->states.ring;
}

HOT void alerts_save_firings(const struct alerts *alerts, struct buffer *out)
{
	alert_table_save_firings(&alerts->states.table, out);
}

int alerts_load_history(struct alerts *alerts, struct snapshot *ring, struct snapshot *firings)
{
	return alert_ring_load(alerts->states.ring, ring)
	               ?: alert_table_load_firings(&alerts->states.table, firings);
}

void alerts_begin_history(struct alerts *alerts, uint64_t last_number, struct wall_clock clock,
                          uint64_t now_usec)
{
	alert_ring_skip_to(alerts->states.ring, last_number);
	alert_ring_set_clock(alerts->states.ring, clock, now_usec);
	alert_states_record_new(&alerts->states, now_usec);
}

int alerts_copy_history(const struct alerts *alerts, struct wall_clock clock, uint64_t now_usec,
                        struct alert_batch *batch)
{
	struct wall_clock then = alert_ring_clock(alerts->states.ring);

	if (alert_ring_copy(alerts->states.ring, 0, batch) < 0)
		return -ENOMEM;
	batch->live = true;
	batch->has_rules = alerts->config->n_alerts > 0;
	if (batch->since_usec == 0)
		batch->since_usec = now_usec;
	else if (!wall_clock_equal(then, clock))
		batch->since_usec += (uint64_t)clock.offset_usec - (uint64_t)then.offset_usec;
	alert_states_copy_current(&alerts->states, clock, now_usec, &batch->records);
	return batch->records.failed ? -ENOMEM : 0;
}

size_t alerts_busy_row_bytes(const struct alerts *alerts)
{
	size_t bytes = 0;

	for (size_t i = 0; i < alerts->n_windows; i++)
		bytes += window_busy_bucket_bytes(alerts->windows[i]);
	return bytes;
}

enum verdict {
	/* The state stays as it is. */
	VERDICT_UNKNOWN,
	VERDICT_HOLDS,
	VERDICT_FAILS,
};

static enum verdict compare(const struct alert_config *rule, double value)
{
	if (isnan(value))
		return VERDICT_UNKNOWN;
	return (rule->above ? value > rule->threshold : value < rule->threshold) ? VERDICT_HOLDS
	                                                                         : VERDICT_FAILS;
}

/* Counts over a part of the interval can show that a rate was high, but not that it was low. */
static enum verdict judge_tick(const struct alert_config *rule, double value, bool cut_short)
{
	enum verdict verdict = compare(rule, value);

	return cut_short && (verdict == VERDICT_HOLDS) != rule->above ? VERDICT_UNKNOWN : verdict;
}

static enum verdict judge_window(const struct rule *rule, const struct sample *sample,
                                 const struct sample_row *measured, double *ret_value)
{
	struct window_value sums;
	enum verdict verdict;

	if (!window_evaluate(rule->window, sample, measured, rule->config->expr, &sums))
		return VERDICT_UNKNOWN;
	*ret_value = sums.value;
	/* The slow request has left the window, even if no other has come since. */
	verdict = isnan(sums.value) ? VERDICT_FAILS : compare(rule->config, sums.value);
	if (sums.filling && (verdict != VERDICT_HOLDS || !rule->fires_early))
		return VERDICT_UNKNOWN;
	/* A row did not do too little while it was not there. */
	if (verdict == VERDICT_HOLDS && !rule->config->above && sums.partly_absent)
		return VERDICT_UNKNOWN;
	return verdict;
}

static void apply(struct alerts *alerts, const struct sample *sample,
                  const struct sample_row *measured, size_t rule, enum verdict verdict,
                  double value, const struct alert_listener *listener)
{
	if (verdict == VERDICT_HOLDS)
		alert_states_hold(&alerts->states, sample, measured, rule, value, listener);
	else if (verdict == VERDICT_FAILS)
		alert_states_resolve(&alerts->states, measured, rule, value, listener);
}

static double targets_of(const struct sample *sample)
{
	return sample->has_targets ? (double)sample->targets : NAN;
}

struct judgement {
	enum verdict verdict;
	double value;
};

/* Gives one for each rule. A rule about the whole set has none. */
static void judge_rules(const struct alerts *alerts, const struct sample *sample,
                        const struct sample_row *measured, struct judgement *judgements)
{
	size_t n_names = sample->layout->n_events + sample->layout->n_metrics;
	double inputs[n_names + 1];
	bool unmatched = sample_row_unmatched_inputs(sample, measured, inputs);

	if (!unmatched)
		sample_row_inputs(sample, measured, inputs);
	inputs[n_names] = targets_of(sample);
	for (size_t i = 0; i < alerts->config->n_alerts; i++) {
		const struct alert_config *rule = alerts->rules[i].config;
		struct judgement *own = &judgements[i];

		*own = (struct judgement){ VERDICT_UNKNOWN, NAN };
		if (rule->of_set)
			continue;
		if (unmatched && rule->above) {
			/* An absent target does too little of everything, never too much. */
			own->verdict = VERDICT_FAILS;
		} else if (alerts->rules[i].window) {
			own->verdict =
			        judge_window(&alerts->rules[i], sample, measured, &own->value);
		} else {
			own->value = sample_row_evaluate(sample, measured, inputs, rule->expr);
			own->verdict = judge_tick(rule, own->value, measured->cut_short);
		}
	}
}

static void judge_row(struct alerts *alerts, const struct sample *sample,
                      const struct sample_row *measured, const struct alert_listener *listener)
{
	size_t n_alerts = alerts->config->n_alerts;
	struct judgement judgements[n_alerts + 1];

	judge_rules(alerts, sample, measured, judgements);
	alert_states_update_names(&alerts->states, measured);
	for (size_t i = 0; i < n_alerts; i++)
		apply(alerts, sample, measured, i, judgements[i].verdict, judgements[i].value,
		      listener);
	if (measured->gone)
		alert_states_remove(&alerts->states, measured, listener);
}

/* Whether judging the rows that have not changed would leave their states as they are. */
static HOT bool can_skip_idle_rows(struct alerts *alerts, const struct sample *sample)
{
	size_t n_alerts = alerts->config->n_alerts;
	bool can = sample->changed && alerts->n_windows == 0, is_known = can;
	struct judgement judgements[n_alerts + 1];

	if (is_known)
		judge_rules(alerts, sample, &sample->changed->idle, judgements);
	for (size_t i = 0; i < n_alerts; i++) {
		bool fails = is_known && judgements[i].verdict == VERDICT_FAILS;
		bool failed = TAKE(alerts->rules[i].failed_when_idle, fails);

		can = can && (judgements[i].verdict == VERDICT_UNKNOWN || (fails && failed));
	}
	return can;
}

static HOT void judge_rows(struct alerts *alerts, const struct sample *sample,
                           const struct alert_listener *listener)
{
	const struct sample_changes *changed =
	        can_skip_idle_rows(alerts, sample) ? sample->changed : NULL;
	size_t count = sample_n_listed(sample, changed) - sample->has_remainder;

	/* Clients know a row by its key, so one that goes must resolve before its heir fires. */
	for (int gone = true; gone >= false; gone--) {
		for (size_t i = 0; i < count; i++) {
			const struct sample_row *row =
			        &sample->rows[sample_listed_index(changed, i)];

			if (row->gone == gone)
				judge_row(alerts, sample, row, listener);
		}
	}
}

static void judge_set(struct alerts *alerts, const struct sample *sample,
                      const struct alert_listener *listener)
{
	static const struct sample_row set = { .key = ALERT_SET_KEY, .serial = ALERT_SET_SERIAL };
	size_t n_names = sample->layout->n_events + sample->layout->n_metrics;
	double inputs[n_names + 1];

	inputs[n_names] = targets_of(sample);
	for (size_t i = 0; i < alerts->config->n_alerts; i++) {
		const struct alert_config *rule = alerts->rules[i].config;
		double value;

		if (!rule->of_set)
			continue;
		value = sample_row_evaluate(sample, &set, inputs, rule->expr);
		apply(alerts, sample, &set, i, compare(rule, value), value, listener);
	}
}

HOT void alerts_judge(struct alerts *alerts, const struct sample *sample, alert_fn changed,
                      void *userdata)
{
	const struct alert_listener listener = { changed, userdata, sample->time_usec };

	alert_ring_set_clock(alerts->states.ring, sample->clock, sample_since_usec(sample));
	if (!alert_states_sweep(&alerts->states, sample, &listener))
		for (size_t i = 0; i < alerts->n_windows; i++)
			window_reset(alerts->windows[i]);
	if (alerts->config->n_alerts == 0)
		return;
	for (size_t i = 0; i < alerts->n_windows; i++)
		window_add(alerts->windows[i], sample);
	judge_set(alerts, sample, &listener);
	judge_rows(alerts, sample, &listener);
	alert_states_checkpoint(&alerts->states, sample->time_usec);
}

void alerts_resolve_all(struct alerts *alerts, alert_fn changed, void *userdata)
{
	const struct instant now = instant_now(alert_ring_clock(alerts->states.ring).boot);
	const struct alert_listener listener = { changed, userdata, now.realtime };

	alert_ring_set_clock(alerts->states.ring, now.clock, now.realtime);
	alert_states_remove_all(&alerts->states, &listener);
}

void alerts_for_each_firing(const struct alerts *alerts, alert_fn visit, void *userdata)
{
	alert_states_tell_firing(&alerts->states, &(struct alert_listener){ visit, userdata });
}
