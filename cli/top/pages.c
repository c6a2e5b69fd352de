#include "top/pages.h"

#include "engine/label.h"
#include "output/display.h"
#include "set/row_title.h"
#include "top/drill.h"

static const char help[] =
        "Up Down  k J      select a row; also PgUp, PgDn, Home and End\n"
        "Enter             from a row to its processes, and on to their threads\n"
        "Esc  Backspace    back\n"
        "i                 the row's full path, container id, labels and totals\n"
        "Left Right  < >   sort by the column before or after; scrolls sideways\n"
        "r                 reverse the order\n"
        "/                 find by name, process, unit, container, pod, id or path\n"
        "d                 hide or show the selected row's parts and distribution\n"
        "c                 show those summed over time, or for the latest sample\n"
        "Tab  Shift-Tab    the next set, or the one before\n"
        "Space  f          freeze the screen, or go on\n"
        "T  t              step back through history, or forward\n"
        "+  -              longer steps, or shorter\n"
        "j                 jump to a time, such as 03:12, yesterday 18:00 or -2h\n"
        "l                 return from the past to the live screen\n"
        "e                 every event's state and reason, and every firing alert\n"
        "?  h              this help\n"
        "q                 quit\n"
        "\n"
        "~12.3k            an estimate: counted for only part of the interval,\n"
        "                  or incomplete: it may lack counts\n"
        "PAST              the screen is from history, and ends at the time shown\n"
        "unmatched         the set's target has matched nothing yet\n"
        "!                 an alert is firing for this row\n"
        "(gone)            the row's target has ended; these are its last counts\n"
        "(remainder)       all that is in no row, such as kernel threads; not idle time\n"
        "excluded          the remainder has this event only with remainder = yes\n"
        "\n"
        "Sparklines show the sorted column, on one scale. A blank was not measured.\n"
        "To count something else, run: counterctl top -e EVENTS --unit NAME\n";

static void add_alert_title(struct buffer *line, const json_t *alert)
{
	const json_t *known = json_object_get(alert, "labels");
	const char *labels[LABEL_COUNT];

	for (enum label i = 0; i < LABEL_COUNT; i++)
		labels[i] = json_string_value(json_object_get(known, label_name(i)));
	row_title_add(line, remote_text(alert, "key"),
	              json_string_value(json_object_get(alert, "rowName")), labels);
}

void pages_add_alerts(struct buffer *lines, const struct top *top)
{
	AUTO_CLEAR(buffer) line = { 0 };
	const struct firing *firing = top_firing(top);
	json_t *alerts = firing->stream.lost ? NULL : firing->alerts;

	for (void *at = json_object_iter(alerts); at; at = json_object_iter_next(alerts, at)) {
		const json_t *alert = json_object_iter_value(at);

		buffer_printf(&line, "ALERT %s in %s since %s: ", remote_text(alert, "name"),
		              remote_text(alert, "set"),
		              human_time(remote_number(alert, "timeUsec"), false).text);
		add_alert_title(&line, alert);
		display_move_line(lines, &line);
	}
}

void pages_add_news(struct buffer *lines, const struct top *top)
{
	const struct replay *replay = &top->replay;
	AUTO_CLEAR(buffer) line = { 0 };

	buffer_add_string(&line, *top->notice.message ? top->notice.message : replay->note.message);
	if (line.size > 0)
		display_move_line(lines, &line);
	if (replay->only_summaries) {
		const struct catalog_set *set = replay->described.sets;

		buffer_add_string(&line, "Only summaries remain of this time");
		if (*set->kept.ticks_limit && strcmp(set->kept.ticks_limit, "start") != 0) {
			buffer_add_string(&line, ": ");
			past_add_limit(&line, set, set->kept.ticks_limit);
		}
		buffer_add_char(&line, '.');
		display_move_line(lines, &line);
	}
	if (replay->alerts_unknown)
		buffer_add_string(lines, "Alerts of this time may be missing.\n");
}

void pages_add_notes(struct buffer *lines, const struct catalog_set *set)
{
	AUTO_CLEAR(buffer) line = { 0 };
	size_t next = 0;

	buffer_add_string(&line, set->reason);
	while (line.size > 0 || reading_next_uncounted(set, &next, &line))
		display_move_line(lines, &line);
}

void pages_add_absence(struct buffer *lines, const struct sheet *sheet)
{
	const struct level *level = sheet->level;
	AUTO_CLEAR(buffer) line = { 0 };

	if (drill_parent_has_ended(sheet->top))
		buffer_printf(&line, "%s has ended.", level->title);
	else if (*level->trouble.message)
		buffer_add_string(&line, level->trouble.message);
	else if (replay_is_active(&sheet->top->replay))
		buffer_add_string(&line, sheet->sample ? "Nothing was counted in this set then."
		                                       : "Reading history.");
	else if (!sheet->sample)
		buffer_add_string(&line, "Waiting for the first sample.");
	else if (sheet->top->depth == 0 || catalog_set_has_failed(level->set))
		buffer_add_string(&line, "Nothing is counted in this set right now.");
	else
		buffer_printf(&line, "No %s of %s is counted right now.", level->set->by,
		              level->title);
	display_move_line(lines, &line);
}

static void add_events(struct buffer *lines, const struct sheet *sheet)
{
	AUTO_CLEAR(buffer) line = { 0 };
	const struct catalog_set *set = sheet->level->set;

	pages_add_news(lines, sheet->top);
	pages_add_alerts(lines, sheet->top);
	if (set && *set->reason) {
		buffer_add_string(&line, set->reason);
		display_move_line(lines, &line);
	}
	buffer_add_string(lines, lines->size > 0 ? "\n" : "");
	for (size_t i = 0; set && i < set->n_events; i++) {
		const struct catalog_event *event = &set->events[i];

		buffer_printf(&line, "%-24s %s%s%s", event->name, event->state,
		              *event->reason ? ": " : "", event->reason);
		display_move_line(lines, &line);
	}
}

static void add_field(struct buffer *lines, const char *name, const char *value)
{
	AUTO_CLEAR(buffer) line = { 0 };

	if (!value)
		return;
	buffer_printf(&line, "%-12s %s", name, value);
	display_move_line(lines, &line);
}

static void add_value(struct buffer *lines, const struct sheet *sheet, size_t index)
{
	const struct track *track = &sheet->level->timeline.tracks[index];
	const struct counterd_row *row = sheet->selected->row;
	struct reading reading = trace_series(sheet->selected->trace, index)->latest;
	AUTO_CLEAR(buffer) line = { 0 };
	uint64_t total;

	buffer_printf(&line, "%-24s %11s%-6s", track->name, reading_text(reading).text,
	              track->is_metric || reading.reason ? ""
	                                                 : reading_rate_suffix(&track->unit).text);
	if (!track->is_metric && counterd_row_total(row, track->name, &total) == 0)
		buffer_printf(&line, "  total %s",
		              reading_amount(total, counterd_row_estimated(row, track->name),
		                             &track->unit)
		                      .text);
	display_move_line(lines, &line);
}

static void add_info(struct buffer *lines, const struct sheet *sheet)
{
	const struct counterd_row *row;
	const char *by;

	if (!sheet->selected || sheet_lost_selection(sheet)) {
		buffer_add_string(lines, "The row is no longer there.\n");
		return;
	}
	row = sheet->selected->row;
	by = sheet->level->set->by;
	add_field(lines, "name", counterd_row_name(row));
	if (sheet->selected == &sheet->remainder)
		buffer_add_string(lines, "All that is in no row, such as kernel threads.\n");
	else
		add_field(lines,
		          strcmp(by, "thread") == 0    ? "tid"
		          : strcmp(by, "process") == 0 ? "pid"
		                                       : by,
		          reading_key(counterd_row_key(row)));
	for (enum label i = LABEL_COUNT; i-- > 0;) {
		const char *value = counterd_row_label(row, label_name(i));

		if (value && (i != LABEL_PID || strcmp(by, "process") != 0))
			add_field(lines, label_name(i),
			          i == LABEL_CGROUP ? reading_key(value) : value);
	}
	buffer_add_char(lines, '\n');
	for (size_t i = 0; i < (sheet->turned ? sheet->n_lines : sheet->n_columns); i++)
		add_value(lines, sheet,
		          sheet->turned ? sheet->lines[i].track : sheet->columns[i].track);
}

void pages_add_page(struct buffer *lines, const struct sheet *sheet)
{
	if (sheet->top->page == PAGE_HELP)
		buffer_add_string(lines, help);
	else if (sheet->top->page == PAGE_EVENTS)
		add_events(lines, sheet);
	else
		add_info(lines, sheet);
}
