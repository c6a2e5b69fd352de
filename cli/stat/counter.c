#include "stat/counter.h"

#include "base/text.h"
#include "output/output.h"
#include "target/cgroup/cgroup_suggest.h"

static void on_tick(void *userdata, UNUSED struct set *set, const struct sample *sample)
{
	struct stat_counter *counter = userdata;

	if (counter->collecting && merge_add(counter->merge, sample) < 0)
		counter->failed = true;
}

int stat_counter_open(struct stat_counter *counter, struct host *host)
{
	static const struct set_ops ops = { .tick = on_tick };
	int r = merge_new(&counter->merge)
	                ?: set_new(host, counter->plan->config, &ops, counter, NULL, &counter->set);

	if (r == 0)
		set_start(counter->set, false);
	return r;
}

void stat_counter_clear(struct stat_counter *counter)
{
	stat_names_clear(&counter->names);
	set_free(counter->set);
	merge_free(counter->merge);
}

static bool is_row_of(const struct sample_row *row, enum scope scope, const char *name)
{
	const char *label = row->labels[scope == SCOPE_POD ? LABEL_POD : LABEL_CONTAINER];
	const char *id = scope == SCOPE_CONTAINER ? row->labels[LABEL_CONTAINER_ID] : NULL;

	if (!scope_is_containers(scope))
		return strcmp(scope == SCOPE_UNIT ? basename(row->key) : row->key, name) == 0;
	return (label && strcmp(label, basename(name)) == 0) ||
	       (id && strncmp(id, name, strlen(name)) == 0);
}

/* Whether a sample lacks the row of a target that was named without a wildcard. */
static bool lacks_row(const struct stat_set *plan, const struct sample *sample, const char *pattern)
{
	AUTO_FREE char *name = text_dup_valid(pattern);

	if (!name || text_has_wildcard(name) || plan->config->by != BY_CGROUP ||
	    sample->omitted_rows > 0)
		return false;
	for (size_t i = 0; i < sample->n_rows; i++)
		if (is_row_of(&sample->rows[i], plan->config->scope, name))
			return false;
	return true;
}

/* For a set, a cgroup that does not exist yet is no mistake. Here it is a misspelling. */
static const char *find_missing(struct stat_counter *counter)
{
	const struct stat_set *plan = counter->plan;
	const struct sample *sample = plan->patterns.count > 0 ? set_read(counter->set) : NULL;

	for (size_t i = 0; sample && i < plan->patterns.count; i++) {
		const char *pattern = plan->patterns.words[i];

		if (lacks_row(plan, sample, pattern) ||
		    (!text_has_wildcard(pattern) && set_status(counter->set).unmatched))
			return pattern;
	}
	return NULL;
}

static int complain_missing(const struct set_config *config, const char *name)
{
	struct suggestion suggestion = { .word = name };

	if (scope_is_containers(config->scope))
		return complain(EXIT_FAILURE, "no %s \"%s\" is running", scope_name(config->scope),
		                name);
	cgroup_suggest(config, &suggestion);
	if (config->scope == SCOPE_UNIT)
		return complain(EXIT_FAILURE, "the unit \"%s\" has no cgroup%s", name,
		                *suggestion.hint ? suggestion.hint : "; is it running?");
	return complain(EXIT_FAILURE, "there is no cgroup \"%s\"%s", name,
	                *suggestion.hint ? suggestion.hint : "; name it as /proc/PID/cgroup does");
}

/* As with perf, an event that this machine lacks does not stop the run. One that failed does. */
int stat_counter_check(struct stat_counter *counter, struct stat_notes *notes)
{
	size_t n_events = counter->plan->n_events, n_lacking = 0, n_denied = 0;
	const char *missing = find_missing(counter);
	struct set_status status = set_status(counter->set);
	bool failed = false;

	if (status.failed)
		return complain(EXIT_FAILURE, "%s", status.reason);
	if (missing)
		return complain_missing(counter->plan->config, missing);
	for (size_t i = 0; i < n_events; i++) {
		const char *state = set_event_status(counter->set, i).state;

		n_lacking += strcmp(state, "unsupported") == 0;
		n_denied += strcmp(state, "denied") == 0;
		failed |= strcmp(state, "failed") == 0;
	}
	if (!failed && (n_denied == 0 || n_denied + n_lacking < n_events))
		return 0;
	stat_notes_add_reasons(notes, counter->plan, counter->set, true);
	return EXIT_FAILURE;
}

void stat_counter_begin(struct stat_counter *counter)
{
	set_tick(counter->set);
	counter->collecting = true;
}

void stat_counter_tick(struct stat_counter *counter)
{
	set_tick(counter->set);
	counter->sample = merge_take(counter->merge);
	stat_names_clear(&counter->names);
}

void stat_counter_ask_names(struct stat_counter *counter, struct host *host)
{
	const struct sample *sample = counter->sample;

	if (!by_is_targets(counter->plan->config->by))
		return;
	sample = sample ?: set_read(counter->set);
	counter->failed |= !sample || stat_names_ask(&counter->names, host, sample) < 0;
}

/* Whether the cgroups of a set by CPU or task were there once, but not in this interval. */
static bool has_lost_cgroups(struct stat_counter *counter, const struct sample *sample)
{
	const struct stat_set *plan = counter->plan;

	if (plan->patterns.count == 0 || plan->config->by == BY_CGROUP || sample->targets > 0 ||
	    set_status(counter->set).unmatched)
		return false;
	for (size_t i = 0; i < sample->n_rows; i++)
		if (sample->rows[i].gone || sample->rows[i].values[plan->n_events].delta > 0)
			return false;
	return true;
}

static void tell_gone(struct stat_notes *notes, const char *pattern)
{
	stat_notes_add(notes, "%s has gone; it is counted again if it comes back", pattern);
}

/* A cgroup that has gone has no row, or rows of zeros. Neither would tell that it has. */
static void report_sample(struct stat_counter *counter, const struct sample *sample,
                          struct stat_report *report, struct stat_notes *notes)
{
	const struct stat_set *plan = counter->plan;
	bool emptied = counter->had_rows && sample->n_rows == 0 && plan->config->by == BY_CGROUP;

	if (report->printer.request->format != STAT_JSON && has_lost_cgroups(counter, sample)) {
		for (size_t i = 0; i < (sample->n_rows ?: 1); i++)
			stat_report_add_absent(report, plan, sample,
			                       sample->n_rows ? sample->rows[i].key : "");
		tell_gone(notes, plan->patterns.words[0]);
		return;
	}
	stat_report_add(report, plan, sample);
	for (size_t i = 0; i < plan->patterns.count; i++) {
		if (!emptied && !lacks_row(plan, sample, plan->patterns.words[i]))
			continue;
		stat_report_add_absent(report, plan, sample, plan->patterns.words[i]);
		tell_gone(notes, plan->patterns.words[i]);
	}
}

uint64_t stat_counter_report(struct stat_counter *counter, struct stat_report *report,
                             struct stat_notes *notes)
{
	const struct sample *sample = TAKE_PTR(counter->sample);

	if (!sample || counter->failed) {
		report->failure = report->failure ?: -ENOMEM;
		return 0;
	}
	stat_names_apply(&counter->names, sample);
	report_sample(counter, sample, report, notes);
	counter->had_rows |= sample->n_rows > 0;
	stat_notes_add_gaps(notes, counter->set, sample);
	stat_notes_add_reasons(notes, counter->plan, counter->set, false);
	return sample->duration_usec;
}

void stat_counter_conclude(struct stat_counter *counter, struct stat_notes *notes)
{
	struct set_status status = set_status(counter->set);

	if (!status.unmatched || notes->n_omitted > 0)
		return;
	if (counter->plan->config->scope == SCOPE_CGROUP)
		stat_notes_add(notes, "no cgroup matched -G; name them as /proc/PID/cgroup does");
	else
		stat_notes_add(notes, "%s", status.reason ?: "nothing matched");
}
