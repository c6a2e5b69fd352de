#include "stat/report.h"

#include <inttypes.h>

#include "base/text.h"
#include "output/csv.h"
#include "stat/line.h"
#include "view/reading.h"

#define CSV_TITLES "timeUsec,durationUsec,key,event,delta,unit,scale,coverage,reason,incomplete"

int stat_report_open(struct stat_report *report)
{
	const struct stat_request *request = report->request;

	report->out =
	        request->output ? fopen(request->output, request->append ? "ae" : "we") : stdout;
	return report->out ? 0 : -errno;
}

void stat_report_clear(struct stat_report *report)
{
	if (report->out && report->out != stdout)
		fclose(report->out);
	table_clear(&report->table);
	sample_encoder_clear(&report->encoder);
	layout_unref(report->layout);
}

static size_t n_shown(const struct stat_report *report)
{
	return report->config->events.count - 1;
}

static bool has_cgroups(const struct stat_report *report)
{
	return report->config->scope == SCOPE_CGROUP;
}

static const char *cgroup_of(const struct stat_report *report, const struct stat_line *line)
{
	return reading_key(report->config->by == BY_CGROUP ? line->row->key
	                                                   : report->config->patterns[0]);
}

static void name_columns(struct stat_report *report)
{
	struct table *table = &report->table;

	if (report->request->interval_usec) {
		table_column(table, "TIME", ALIGN_RIGHT);
		table_reserve(table, 9);
	}
	if (report->config->by == BY_CPU)
		table_column(table, "CPU", ALIGN_RIGHT);
	table_column(table, "COUNT", ALIGN_RIGHT);
	table_reserve(table, strlen("<not supported>"));
	table_column(table, "UNIT", ALIGN_LEFT);
	table_column(table, "EVENT", ALIGN_LEFT);
	if (has_cgroups(report))
		table_column(table, "CGROUP", ALIGN_LEFT);
	table_column(table, "", ALIGN_RIGHT);
	table_reserve(table, strlen("999.999"));
	table_column(table, "", ALIGN_LEFT);
}

static int add_cells(struct stat_report *report, UNUSED const struct sample *sample,
                     const struct stat_line *line)
{
	bool estimate = !line->missing && line->value->coverage < 1;
	struct table *table = &report->table;

	if (report->request->interval_usec)
		table_cell(table, "%.3f", (double)report->elapsed_usec / USEC_PER_SEC);
	if (report->config->by == BY_CPU)
		table_cell(table, "%s", line->row->key);
	if (line->missing)
		table_cell(table, "%s", line->missing);
	else
		table_cell(table, "%s%s", estimate || line->value->incomplete ? "~" : "",
		           line->scaled ? human_printf("%.2f", line->amount).text
		                        : human_count(line->value->delta).text);
	table_cell(table, "%s", line->unit);
	table_cell(table, "%s", line->event->name);
	if (has_cgroups(report))
		table_cell(table, "%s", cgroup_of(report, line));
	table_cell(table, "%s", line->derived_unit ? human_printf("%.3f", line->derived).text : "");
	table_cell(table, "%s%s", line->derived_unit ?: "",
	           estimate ? human_printf("  (measured %.2f%% of the time)", line->percent).text
	                    : "");
	return 0;
}

/* These columns have no quoting, so a separator in a name that the user did not choose is \xNN. */
static void add_foreign_name(struct buffer *out, const char *name, const char *separator)
{
	AUTO_CLEAR(buffer) printable = { 0 };

	text_add_printable(&printable, name);
	out->failed |= !buffer_string(&printable);
	for (const char *p = out->failed ? "" : printable.data; *p; p++)
		if (strncmp(p, separator, strlen(separator)) == 0)
			buffer_printf(out, "\\x%02x", (unsigned char)*p);
		else
			buffer_add_char(out, *p);
}

static int print_columns(struct stat_report *report, UNUSED const struct sample *sample,
                         const struct stat_line *line)
{
	const char *separator = report->request->separator;
	AUTO_CLEAR(buffer) text = { 0 };

	if (report->request->interval_usec)
		buffer_printf(&text, "%6" PRIu64 ".%06" PRIu64 "000%s",
		              report->elapsed_usec / USEC_PER_SEC,
		              report->elapsed_usec % USEC_PER_SEC, separator);
	if (report->config->by == BY_CPU)
		buffer_printf(&text, "CPU%s%s", line->row->key, separator);
	if (line->missing)
		buffer_add_string(&text, line->missing);
	else if (line->scaled)
		buffer_printf(&text, "%.2f", line->amount);
	else
		buffer_printf(&text, "%" PRIu64, line->value->delta);
	buffer_printf(&text, "%s%s%s", separator, line->unit, separator);
	text_add_printable(&text, line->event->name);
	if (has_cgroups(report)) {
		buffer_add_string(&text, separator);
		add_foreign_name(&text, cgroup_of(report, line), separator);
	}
	buffer_printf(&text, "%s%" PRIu64 "%s%.2f%s", separator, line->run_nsec, separator,
	              line->percent, separator);
	if (line->derived_unit)
		buffer_printf(&text, "%.3f", line->derived);
	buffer_printf(&text, "%s%s\n", separator, line->derived_unit ?: "");
	if (!buffer_string(&text))
		return -ENOMEM;
	fputs(text.data, report->out);
	return 0;
}

static int print_record(struct stat_report *report, const struct sample *sample,
                        const struct stat_line *line)
{
	const struct value *value = line->value;
	struct csv csv = { .out = report->out };

	csv_number(&csv, "%" PRIu64, sample->time_usec);
	csv_number(&csv, "%" PRIu64, sample->duration_usec);
	csv_text(&csv, line->row->key);
	csv_text(&csv, line->event->name);
	csv_text(&csv, value->reason ? NULL : human_printf("%" PRIu64, value->delta).text);
	csv_text(&csv, line->event->unit);
	csv_number(&csv, "%.15g", line->event->scale);
	csv_text(&csv, !value->reason && value->coverage < 1
	                       ? human_printf("%.6f", (double)value->coverage).text
	                       : NULL);
	csv_text(&csv, reason_name(value->reason));
	csv_text(&csv, value->incomplete ? "true" : NULL);
	return csv_end(&csv);
}

typedef int print_fn(struct stat_report *report, const struct sample *sample,
                     const struct stat_line *line);

/* In perf's order: the CPUs of an event together, but a cgroup's events together. */
static int print_lines(struct stat_report *report, const struct sample *sample, print_fn print)
{
	size_t n_events = n_shown(report), n_rows = sample->n_rows;
	bool by_event = report->config->by == BY_CPU;
	int r = 0;

	for (size_t i = 0; r >= 0 && i < n_events * n_rows; i++) {
		const struct sample_row *row = &sample->rows[by_event ? i % n_rows : i / n_events];
		struct stat_line line = stat_line_get(report->config, sample, row,
		                                      by_event ? i / n_rows : i % n_events);

		r = print(report, sample, &line);
	}
	return r;
}

/* Names are the keys of a JSON object, so the second "cycles" becomes "cycles#2". */
static int make_layout(struct stat_report *report, const struct layout *original)
{
	const struct event_spec *events = report->config->events.events;
	struct set_config shown = *report->config;
	int r;

	shown.events.count = n_shown(report);
	r = layout_new(&shown, original->epoch, original->generation, &report->layout);
	for (size_t i = 0; r >= 0 && i < shown.events.count; i++) {
		char *name, **old = &report->layout->events[i].name;
		unsigned ordinal = 1;

		for (size_t j = 0; j < i; j++)
			ordinal += strcmp(events[j].name, events[i].name) == 0;
		if (ordinal == 1)
			continue;
		if (asprintf(&name, "%s#%u", *old, ordinal) < 0)
			return -ENOMEM;
		free(*old);
		*old = name;
	}
	return r;
}

static int print_json(struct stat_report *report, const struct sample *sample)
{
	AUTO_CLEAR(buffer) text = { 0 };
	struct sample shown = *sample;
	int r = report->layout ? 0 : make_layout(report, sample->layout);

	if (r < 0)
		return r;
	shown.layout = report->layout;
	shown.first_seq = shown.seq = report->n_printed + 1;
	sample_encode(&report->encoder, &shown, SIZE_MAX, &text);
	if (!buffer_string(&text))
		return -ENOMEM;
	fprintf(report->out, "%s\n", text.data);
	return 0;
}

static int flush(struct stat_report *report)
{
	return fflush(report->out) != 0 || ferror(report->out) ? -(errno ?: EIO) : 0;
}

int stat_report_print(struct stat_report *report, const struct sample *sample)
{
	const struct stat_request *request = report->request;
	bool first = report->n_printed == 0;
	int r;

	report->elapsed_usec += sample->duration_usec;
	if (request->separator) {
		r = print_lines(report, sample, print_columns);
	} else if (request->format == FORMAT_JSON) {
		r = print_json(report, sample);
	} else if (request->format == FORMAT_CSV) {
		if (first && !(request->append && ftell(report->out) > 0))
			csv_header(report->out, CSV_TITLES);
		r = print_lines(report, sample, print_record);
	} else {
		if (first)
			name_columns(report);
		r = print_lines(report, sample, add_cells)
		            ?: table_print(&report->table, report->out);
	}
	report->n_printed++;
	return r < 0 ? r : flush(report);
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / USEC_PER_SEC;
}

int stat_report_finish(struct stat_report *report, const struct rusage *usage)
{
	const struct stat_request *request = report->request;

	if (request->separator || request->format != FORMAT_TABLE || request->interval_usec)
		return 0;
	fprintf(report->out, "\n%.6f s elapsed", (double)report->elapsed_usec / USEC_PER_SEC);
	if (usage)
		fprintf(report->out, ", %.6f s user, %.6f s system", seconds_of(usage->ru_utime),
		        seconds_of(usage->ru_stime));
	fputc('\n', report->out);
	return flush(report);
}
