#include "prometheus/page_status.h"

#include <float.h>

#include "base/array.h"
#include "build-config.h"
#include "series/exposition.h"

struct firing {
	const struct alert_config *rule;
	char *quoted_key;
};

/* All that is said of one set, asked for once. */
struct subject {
	struct set *set;
	const struct set_config *config;
	struct set_status status;
	/* NULL unless it is exported and has ticked. */
	const struct series *series;
	/* Sorted. */
	struct firing *firing;
	size_t n_firing, capacity;
	bool failed;
};

static void add_firing(void *userdata, const struct alert *alert)
{
	struct subject *subject = userdata;
	struct buffer quoted = { 0 };
	AUTO_FREE char *key = NULL;

	exposition_quote(&quoted, alert->key);
	key = buffer_take_string(&quoted);
	if (!key || ARRAY_RESERVE(subject->firing, subject->capacity, subject->n_firing + 1) < 0)
		subject->failed = true;
	else
		subject->firing[subject->n_firing++] =
		        (struct firing){ alert->rule, TAKE_PTR(key) };
}

static int compare_firing(const void *left, const void *right)
{
	const struct firing *a = left, *b = right;

	return strcmp(a->rule->name, b->rule->name) ?: strcmp(a->quoted_key, b->quoted_key);
}

static void subject_init(struct subject *subject, struct set *set, const struct exported *sets)
{
	*subject = (struct subject){ .set = set,
		                     .config = set_config(set),
		                     .status = set_status(set) };
	for (; sets && !subject->series; sets = sets->next)
		if (strcmp(sets->name, subject->config->name) == 0)
			subject->series = &sets->series;
	if (subject->config->export)
		alerts_for_each_firing(set_alerts(set), add_firing, subject);
	if (subject->n_firing > 1)
		qsort(subject->firing, subject->n_firing, sizeof(*subject->firing), compare_firing);
}

static void subject_clear(struct subject *subject)
{
	for (size_t i = 0; i < subject->n_firing; i++)
		free(subject->firing[i].quoted_key);
	free(subject->firing);
}

static void write_event_states(struct buffer *out, const char *name, const struct subject *subject)
{
	const struct layout *layout = set_layout(subject->set);

	for (size_t i = 0; i < layout->n_events; i++) {
		const char *unit = exposition_base_unit(&layout->events[i]).name;

		exposition_start(out, name, layout->set);
		exposition_label(out, "event", layout->events[i].name);
		exposition_label(out, "state", set_event_status(subject->set, i).state);
		if (*unit)
			exposition_label(out, "unit", unit);
		exposition_integer(out, 1);
	}
}

static void write_set_state(struct buffer *out, const char *name, const struct subject *subject)
{
	exposition_start(out, name, subject->config->name);
	exposition_label(out, "state", subject->status.state);
	exposition_label(out, "engine", subject->status.engine);
	exposition_integer(out, 1);
}

static void write_targets(struct buffer *out, const char *name, const struct subject *subject)
{
	if (!subject->series || !subject->series->has_targets)
		return;
	exposition_start(out, name, subject->config->name);
	exposition_integer(out, subject->series->targets);
}

static void write_incomplete(struct buffer *out, const char *name, const struct subject *subject)
{
	if (!subject->series || !subject->series->incomplete)
		return;
	exposition_start(out, name, subject->config->name);
	exposition_integer(out, 1);
}

static void write_alert_counts(struct buffer *out, const char *name, const struct subject *subject)
{
	for (size_t i = 0; i < subject->config->n_alerts; i++) {
		const struct alert_config *rule = &subject->config->alerts[i];
		size_t count = 0;

		for (size_t j = 0; j < subject->n_firing; j++)
			count += subject->firing[j].rule == rule;
		exposition_start(out, name, subject->config->name);
		exposition_label(out, "alert", rule->name);
		exposition_integer(out, count);
	}
}

static void write_firing(struct buffer *out, const char *name, const struct subject *subject)
{
	for (size_t i = 0; i < subject->n_firing; i++) {
		const struct firing *firing = &subject->firing[i];

		if (i > 0 && compare_firing(firing - 1, firing) == 0)
			continue;
		exposition_start(out, name, subject->config->name);
		exposition_label(out, "alert", firing->rule->name);
		if (!firing->rule->of_set)
			exposition_row_label(out, subject->config->by, firing->quoted_key);
		exposition_integer(out, 1);
	}
}

static double get_rows(const struct subject *subject)
{
	return (double)subject->status.rows;
}

static double get_omitted_rows(const struct subject *subject)
{
	return (double)subject->status.omitted_rows;
}

static double get_unscraped_rows(const struct subject *subject)
{
	return subject->series ? (double)subject->series->unscraped_rows : 0;
}

static double get_evicted_rows(const struct subject *subject)
{
	return subject->series ? (double)subject->series->evicted_rows : 0;
}

static double get_ended_rows(const struct subject *subject)
{
	const struct series *series = subject->series;

	return series ? (double)(series->lasting.count + series->transient.count) : 0;
}

static double get_ticks(const struct subject *subject)
{
	return (double)set_seq(subject->set);
}

static double get_late_ticks(const struct subject *subject)
{
	return (double)subject->status.late_ticks;
}

static double get_interval(const struct subject *subject)
{
	return (double)subject->config->interval_usec / USEC_PER_SEC;
}

static double get_effective_interval(const struct subject *subject)
{
	return (double)subject->status.effective_interval_usec / USEC_PER_SEC;
}

static const struct family {
	const char *name;
	const char *help;
	/* One number for each set, or any series. */
	double (*get)(const struct subject *subject);
	void (*write)(struct buffer *out, const char *name, const struct subject *subject);
} families[] = {
	{ "counterd_event_state", "1 for the state that an event is in.", NULL,
	  write_event_states },
	{ "counterd_set_state", "1 for the state that a set is in.", NULL, write_set_state },
	{ "counterd_set_targets", "Targets that matched at the last tick.", NULL, write_targets },
	{ "counterd_set_rows", "Rows that a set counts.", get_rows },
	{ "counterd_set_omitted_rows", "Rows left out by max-rows or the fd limit.",
	  get_omitted_rows },
	{ "counterd_set_incomplete", "Present when a tick in the last 60 s may lack rows.", NULL,
	  write_incomplete },
	{ "counterd_set_ended_rows", "Rows that have ended and are still served.", get_ended_rows },
	{ "counterd_set_evicted_rows_total", "Ended rows that went early, to make room for others.",
	  get_evicted_rows },
	{ "counterd_set_unscraped_rows_total", "Rows whose final counts no scrape came for.",
	  get_unscraped_rows },
	{ "counterd_set_ticks_total", "Ticks in the present epoch.", get_ticks },
	{ "counterd_set_late_ticks_total", "Ticks that were merged into a later one.",
	  get_late_ticks },
	{ "counterd_set_interval_seconds", "The time between ticks.", get_interval },
	{ "counterd_set_effective_interval_seconds",
	  "The interval, or a multiple of it while ticks cost too much.", get_effective_interval },
	{ "counterd_alert_rows", "Rows for which an alert is firing.", NULL, write_alert_counts },
	{ "counterd_alert_firing", "Present while an alert fires for a row.", NULL, write_firing },
};

static void write_family(struct buffer *out, const struct family *family,
                         const struct subject *subjects, size_t count)
{
	exposition_family(out, family->name, family->help);
	for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
		if (!subject->config->export)
			continue;
		if (family->write) {
			family->write(out, family->name, subject);
		} else {
			exposition_start(out, family->name, subject->config->name);
			exposition_real(out, family->get(subject), DBL_DIG);
		}
	}
}

static void write_health(struct buffer *out, struct manager *manager, size_t n_clients)
{
	const struct manager_status status = manager_status(manager);
	size_t failed_sets = 0;

	for (size_t i = 0; i < manager_n_sets(manager); i++)
		failed_sets += set_status(manager_set_at(manager, i)).failed;

	const struct {
		const char *name;
		const char *help;
		double value;
	} numbers[] = {
		{ "counterd_failed_sets", "Sets that cannot count, exported or not.",
		  (double)failed_sets },
		{ "counterd_failed_reloads_total", "Reloads that were refused.",
		  (double)status.failed_reloads },
		{ "counterd_clients", "Connections to the Varlink socket.", (double)n_clients },
		{ "counterd_uptime_seconds", "The time since this process started.",
		  (double)status.uptime_usec / USEC_PER_SEC },
		{ "process_cpu_seconds_total", "CPU time that counterd has used.",
		  (double)status.cpu_usec / USEC_PER_SEC },
		{ "process_resident_memory_bytes", "Memory that counterd has resident.",
		  (double)status.memory_bytes },
		{ "process_open_fds", "Fds that counterd has open.", (double)status.fds },
		{ "process_max_fds", "Fds that counterd may have open.", (double)status.fd_limit },
		{ "counterd_store_bytes", "What history takes on disk.",
		  (double)status.store.disk.bytes },
		{ "counterd_store_max_bytes", "What history may take on disk.",
		  (double)status.store.disk.max_bytes },
		{ "counterd_store_waiting_ticks", "Ticks that are not on disk yet.",
		  (double)status.store.waiting_ticks },
		{ "counterd_store_lost_ticks_total", "Ticks that never reached the disk.",
		  (double)status.store.lost_ticks },
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		exposition_family(out, numbers[i].name, numbers[i].help);
		buffer_printf(out, "%s %.*g\n", numbers[i].name, DBL_DIG, numbers[i].value);
	}
	exposition_family(out, "counterd_store_state", "1 for the state of history on disk.");
	buffer_printf(out, "counterd_store_state{state=\"%s\"} 1\n",
	              disk_state_name(status.store.disk.state));
	exposition_family(out, "counterd_build_info", "The version of counterd.");
	buffer_add_string(out, "counterd_build_info{version=\"" COUNTERD_VERSION "\"} 1\n");
}

void page_write_status(struct page *page, const struct exported *sets, struct manager *manager,
                       size_t n_clients)
{
	size_t count = manager_n_sets(manager);
	AUTO_FREE struct subject *subjects = calloc(count + 1, sizeof(*subjects));

	if (!subjects) {
		page->text.failed = true;
		return;
	}
	for (size_t i = 0; i < count; i++)
		subject_init(&subjects[i], manager_set_at(manager, i), sets);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		write_family(&page->text, &families[i], subjects, count);
	for (size_t i = 0; i < count; i++) {
		page->text.failed |= subjects[i].failed;
		subject_clear(&subjects[i]);
	}
	write_health(&page->text, manager, n_clients);
}
