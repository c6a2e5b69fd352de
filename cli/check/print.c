#include <inttypes.h>

#include "base/duration.h"
#include "check/findings.h"
#include "output/csv.h"
#include "output/display.h"
#include "output/human.h"
#include "output/output.h"
#include "output/table.h"

static bool is_uncounted(struct event_status event)
{
	return strcmp(event.state, "counting") != 0 && strcmp(event.state, "disabled") != 0;
}

static json_t *event_json(const struct set *set, size_t index)
{
	const struct set_config *config = set_config(set);
	struct event_status event = findings_event_status(set, index);

	return json_pack("{s:o, s:I, s:s, s:o*}", "name",
	                 output_json_text(config->events.events[index].name), "line",
	                 (json_int_t)config->event_origins[index].line, "state", event.state,
	                 "reason", output_json_text(event.reason));
}

static json_t *set_json(const struct set_finding *finding)
{
	const struct set_config *config = set_config(finding->set);
	const struct set_status *status = &finding->status;
	json_t *events = json_array();

	for (size_t i = 0; events && i < config->events.count; i++)
		if (json_array_append_new(events, event_json(finding->set, i)) < 0)
			json_decref(TAKE_PTR(events));
	return json_pack(
	        "{s:o, s:o, s:I, s:s, s:o*, s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, "
	        "s:I, s:o*, s:o}",
	        "name", output_json_text(config->name), "file",
	        output_json_text(config->origin.file), "line", (json_int_t)config->origin.line,
	        "state", status->state, "reason", output_json_text(status->reason), "engine",
	        status->engine, "by", by_name(config->by), "intervalUsec",
	        (json_int_t)config->interval_usec, "historyUsec", (json_int_t)config->history_usec,
	        "rows", (json_int_t)status->rows, "omittedRows", (json_int_t)status->omitted_rows,
	        "fds", (json_int_t)status->fds, "memoryBytes",
	        (json_int_t)set_finding_bytes(finding), "prometheusBytes",
	        (json_int_t)finding->prometheus_bytes, "historyBytes",
	        (json_int_t)finding->history_bytes, "keepUsec", (json_int_t)config->keep_usec,
	        "diskBytes", (json_int_t)finding->disk_bytes, "nohzFull",
	        output_json_text(*finding->nohz_full.message ? finding->nohz_full.message : NULL),
	        "events", events);
}

static json_t *problem_json(const struct problem *problem)
{
	return json_pack("{s:s, s:o*, s:s}", "file", problem->file, "line",
	                 problem->line ? json_integer(problem->line) : NULL, "message",
	                 problem->message);
}

static int print_json(const struct findings *findings)
{
	json_t *problems = json_array(), *sets = json_array();

	for (size_t i = 0; problems && i < findings->problems.count; i++)
		if (json_array_append_new(problems, problem_json(&findings->problems.problems[i])) <
		    0)
			json_decref(TAKE_PTR(problems));
	for (size_t i = 0; sets && i < findings->n_sets; i++)
		if (json_array_append_new(sets, set_json(&findings->sets[i])) < 0)
			json_decref(TAKE_PTR(sets));
	return output_json(json_pack("{s:o, s:o, s:I, s:I, s:I, s:I}", "problems", problems, "sets",
	                             sets, "fds", (json_int_t)findings->fds, "memoryBytes",
	                             (json_int_t)findings->memory_bytes, "prometheusBytes",
	                             (json_int_t)findings->prometheus_bytes, "diskBytes",
	                             (json_int_t)findings->disk_bytes));
}

/* `finding` is NULL for an event or a mistake, which have no costs. */
static void print_record(struct csv *csv, struct origin origin, const char *set, const char *event,
                         struct event_status status, const struct set_finding *finding)
{
	csv_text(csv, origin.file);
	csv_number(csv, "%u", origin.line);
	csv_text(csv, set);
	csv_text(csv, event);
	csv_text(csv, status.state);
	csv_text(csv, status.reason);
	if (finding) {
		csv_text(csv, finding->status.engine);
		csv_number(csv, "%zu", finding->status.rows);
		csv_number(csv, "%zu", finding->status.fds);
		csv_number(csv, "%" PRIu64, set_finding_bytes(finding));
	}
	for (int i = 0; !finding && i < 4; i++)
		csv_text(csv, NULL);
	csv_end(csv);
}

static int print_csv(const struct findings *findings)
{
	struct csv csv = { .out = stdout };

	csv_header(stdout, "file,line,set,event,state,reason,engine,rows,fds,memoryBytes");
	for (size_t i = 0; !findings->config && i < findings->problems.count; i++) {
		const struct problem *problem = &findings->problems.problems[i];

		print_record(&csv, (struct origin){ problem->file, problem->line }, NULL, NULL,
		             (struct event_status){ "invalid", problem->message }, NULL);
	}
	for (size_t i = 0; i < findings->n_sets; i++) {
		const struct set_finding *finding = &findings->sets[i];
		const struct set_config *config = set_config(finding->set);
		const struct set_status *status = &finding->status;

		print_record(&csv,
		             status->failed && status->origin.file ? status->origin
		                                                   : config->origin,
		             config->name, NULL,
		             (struct event_status){ status->state, status->reason }, finding);
		for (size_t j = 0; !status->failed && j < config->events.count; j++)
			if (is_uncounted(findings_event_status(finding->set, j)))
				print_record(&csv, config->event_origins[j], config->name,
				             config->events.events[j].name,
				             findings_event_status(finding->set, j), NULL);
	}
	return csv.failed ? -ENOMEM : 0;
}

static void add_set_row(struct table *table, const struct set_finding *finding)
{
	const struct set_config *config = set_config(finding->set);
	size_t counted = 0;

	for (size_t i = 0; !finding->status.failed && i < config->events.count; i++)
		counted += !is_uncounted(findings_event_status(finding->set, i));
	table_cell(table, "%s", config->name);
	table_cell(table, "%s", finding->status.state);
	table_cell(table, "%s", by_name(config->by));
	table_cell(table, "%s", finding->status.engine);
	table_cell(table, "%s", duration_format(config->interval_usec).text);
	if (counted == config->events.count)
		table_cell(table, "%zu", counted);
	else
		table_cell(table, "%zu of %zu", counted, config->events.count);
	table_cell(table, "%zu", finding->status.rows);
	table_cell(table, "%zu", finding->status.fds);
	table_cell(table, "%s", human_bytes(set_finding_bytes(finding)).text);
}

/* Why an event that is no failure is not counted, or "". */
static const char *excuse(const struct set *set, size_t index)
{
	struct event_status event = findings_event_status(set, index);

	if (!is_uncounted(event) || strcmp(event.state, "failed") == 0)
		return "";
	return event.reason ?: event.state;
}

/* Neighbours from one line of the config that have one reason share a line here. */
static int print_uncounted(const struct set *set)
{
	const struct set_config *config = set_config(set);
	const struct origin *origins = config->event_origins;
	AUTO_CLEAR(buffer) names = { 0 };

	for (size_t i = 0; i < config->events.count; i++) {
		const char *reason = excuse(set, i);

		if (!*reason)
			continue;
		buffer_printf(&names, "%s%s", names.size ? ", " : "",
		              config->events.events[i].name);
		if (i + 1 < config->events.count && origins[i + 1].line == origins[i].line &&
		    strcmp(excuse(set, i + 1), reason) == 0)
			continue;
		if (!buffer_string(&names) ||
		    display_print("%s:%u: %s: not counted: %s", origins[i].file, origins[i].line,
		                  names.data, reason) < 0)
			return -ENOMEM;
		buffer_reset(&names);
	}
	return 0;
}

/* What is worth knowing about a set that runs. Failures are among the problems. */
static int print_notes(const struct set_finding *finding)
{
	const struct set_config *config = set_config(finding->set);
	const struct set_status *status = &finding->status;
	const char *file = config->origin.file;
	unsigned line = config->origin.line;
	int r = 0;

	if (status->reason)
		r |= display_print("%s:%u: %s: %s", file,
		                   status->unmatched ? config->scope_origin.line : line,
		                   config->name, status->reason);
	if (status->omitted_rows > 0)
		r |= display_print(
		        "%s:%u: %s: %zu rows are left out; raise max-rows or the fd limit", file,
		        line, config->name, status->omitted_rows);
	if (*finding->nohz_full.message)
		r |= display_print("%s:%u: %s: %s", file, line, config->name,
		                   finding->nohz_full.message);
	if (finding->history_usec < config->history_usec)
		r |= display_print(
		        "%s:%u: %s: with every row busy, history-max holds about %s of the "
		        "%s; raise it for more",
		        file, line, config->name, human_duration(finding->history_usec).text,
		        duration_format(config->history_usec).text);
	for (size_t i = 0; i < config->events.count; i++)
		if (config->events.events[i].caveat)
			r |= display_print("%s:%u: %s: %s", config->event_origins[i].file,
			                   config->event_origins[i].line,
			                   config->events.events[i].name,
			                   config->events.events[i].caveat);
	return r < 0 ? -ENOMEM : print_uncounted(finding->set);
}

static void print_disk(const struct findings *findings)
{
	const struct config *config = findings->config;

	if (findings->disk_bytes == 0)
		return;
	if (config->store_origin.file && !config->store) {
		printf("The store is off, so keep has no effect.\n");
		return;
	}
	printf("With every row busy, keep takes about %s on disk; store-max is %s.\n",
	       human_bytes(findings->disk_bytes).text, human_bytes(config->store_max_bytes).text);
	if (findings->disk_bytes > config->store_max_bytes)
		printf("The oldest ticks would give way to their summaries.\n");
}

static int print_table(const struct findings *findings)
{
	static const char *const titles[] = { "SET",    "STATE", "BY",  "ENGINE", "INTERVAL",
		                              "EVENTS", "ROWS",  "FDS", "MEMORY" };
	AUTO_CLEAR(table) table = { 0 };
	int r;

	if (findings->n_sets == 0)
		return findings->config ? display_print("The config is valid, and has no sets.")
		                        : 0;
	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(&table, titles[i], i < 4 ? ALIGN_LEFT : ALIGN_RIGHT);
	for (size_t i = 0; i < findings->n_sets; i++)
		add_set_row(&table, &findings->sets[i]);
	r = table_print(&table, stdout);
	printf("\nIn all %zu fds, of %zu for counters here, and about %s of memory.\n",
	       findings->fds, findings->host->env.fd_budget,
	       human_bytes(findings->memory_bytes).text);
	if (findings->prometheus_bytes > 0)
		printf("Prometheus takes %s of that during a scrape.\n",
		       human_bytes(findings->prometheus_bytes).text);
	print_disk(findings);
	for (size_t i = 0; r == 0 && i < findings->n_sets; i++)
		if (!findings->sets[i].status.failed)
			r = print_notes(&findings->sets[i]);
	return r;
}

int findings_print(const struct findings *findings, enum format format)
{
	if (format == FORMAT_JSON)
		return print_json(findings);
	return format == FORMAT_CSV ? print_csv(findings) : print_table(findings);
}
