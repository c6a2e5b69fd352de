#include "diff/print.h"

#include <math.h>
#include <sys/param.h>

#include "output/display.h"
#include "output/output.h"
#include "output/record.h"
#include "output/table.h"
#include "view/title.h"
#include "zone.h"

#define FIELDS                                                                                     \
	"set,row,key,event,metric,percentile,unit,before,after,beforeEstimated,afterEstimated,"    \
	"change,usualLow,usualHigh,verdict"

#define CHANGES_SHOWN 30
#define OTHERS_SHOWN 10
#define TITLE_WIDTH_MIN 20

static json_t *number_or_absent(double value)
{
	return isfinite(value) ? json_real(value) : NULL;
}

static json_t *describe(const struct diff_report *report, const struct difference *difference)
{
	const struct quantity *quantity = difference->quantity;
	const struct subject *subject = difference->subject;
	const char *unit = quantity->unit.name.text;

	return json_pack(
	        "{s:s, s:o, s:o*, s:s, s:s*, s:s*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:s}",
	        "set", report->set->name, "row", output_json_text(subject->title), "key",
	        output_json_text(subject->is_task ? NULL : subject->key),
	        quantity->kind == QUANTITY_METRIC ? "metric" : "event", quantity->name,
	        "percentile",
	        quantity->kind == QUANTITY_QUANTILE ? quantile_name(quantity->quantile) : NULL,
	        "unit",
	        quantity->kind == QUANTITY_RATE ? human_printf("%s/s", unit).text
	        : *unit                         ? unit
	                                        : NULL,
	        "before", number_or_absent(difference->values[SIDE_BEFORE]), "after",
	        number_or_absent(difference->values[SIDE_AFTER]), "beforeEstimated",
	        difference->estimated[SIDE_BEFORE] ? json_true() : NULL, "afterEstimated",
	        difference->estimated[SIDE_AFTER] ? json_true() : NULL, "change",
	        number_or_absent(difference_ratio(difference)), "usualLow",
	        number_or_absent(difference->variation.low), "usualHigh",
	        number_or_absent(difference->variation.high), "verdict",
	        verdict_name(difference->variation.verdict));
}

static int print_records(const struct diff_report *report, enum format format)
{
	int r = 0;

	record_begin(format, FIELDS);
	for (size_t i = 0; r == 0 && i < report->n_differences; i++)
		r = record_print(format, FIELDS, describe(report, &report->differences[i]));
	return r;
}

/* Without the date and the zone, if they are those of the start. */
static struct human name_end(const struct window *window)
{
	struct human start = human_date(window->shown_since_usec),
	             end = human_date(window->shown_until_usec);

	if (strncmp(start.text, end.text, strcspn(start.text, " ")) != 0 ||
	    zone_offset(window->shown_since_usec) != zone_offset(window->shown_until_usec))
		return end;
	return human_time(window->shown_until_usec, false);
}

static void print_window(const char *name, const struct window *window)
{
	uint64_t length = window->until_usec - window->since_usec;

	printf("%-6s  %s to %s (%s", name, human_date(window->shown_since_usec).text,
	       name_end(window).text, human_duration(window->sampled_usec).text);
	if (length - MIN(length, window->sampled_usec) > length / 100)
		printf(", and gaps of %s", human_duration(length - window->sampled_usec).text);
	printf("%s)\n", window->lacks_rows ? "; " READING_ROWS_MISSING : "");
}

static struct human show(const struct quantity *quantity, double value, bool estimated)
{
	return reading_text((struct reading){
	        .reason = isfinite(value) ? NULL : "-",
	        .value = value,
	        .estimated = estimated,
	        .is_time = quantity->unit.is_time,
	});
}

static struct human show_ratio(double ratio)
{
	if (!isfinite(ratio))
		return human_printf("%s", "");
	if (fabs(ratio) < 0.0005)
		return human_printf("0%%");
	if (ratio >= 9)
		return human_printf("x%s", human_number(ratio + 1).text);
	return human_printf("%+.*f%%", fabs(ratio) < 0.1, ratio * 100);
}

static void add_line(struct table *table, const struct difference *difference, const char *title)
{
	const struct variation *variation = &difference->variation;
	const struct quantity *quantity = difference->quantity;
	const struct unit *unit = &quantity->unit;

	if (quantity->kind == QUANTITY_RATE)
		table_cell(table, "%s%s", quantity->name, reading_rate_suffix(unit).text);
	else if (quantity->kind == QUANTITY_QUANTILE)
		table_cell(table, "%s %s", quantity->name, quantile_name(quantity->quantile));
	else
		table_cell(table, "%s %s", quantity->name, unit->is_time ? "" : unit->name.text);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		table_cell(
		        table, "%s",
		        show(quantity, difference->values[side], difference->estimated[side]).text);
	table_cell(table, "%s", show_ratio(difference_ratio(difference)).text);
	if (isnan(variation->low) || difference->values[SIDE_BEFORE] == 0)
		table_cell(table, "%s", isnan(variation->low) ? "" : "0");
	else
		table_cell(table, "%s..%s", show(quantity, variation->low, false).text,
		           show(quantity, variation->high, false).text);
	table_cell(table, "%s", verdict_name(variation->verdict));
	table_cell(table, "%s", title);
}

static void fill_table(struct table *table, const struct difference *const *lines, size_t n,
                       const struct titles *titles)
{
	table_column(table, "WHAT", ALIGN_LEFT);
	table_column(table, "BEFORE", ALIGN_RIGHT);
	table_column(table, "AFTER", ALIGN_RIGHT);
	table_column(table, "CHANGE", ALIGN_RIGHT);
	table_column(table, "USUAL", ALIGN_RIGHT);
	table_column(table, "VERDICT", ALIGN_LEFT);
	table_column(table, "ROW", ALIGN_LEFT);
	for (size_t i = 0; i < n; i++) {
		if (i > 0 && difference_is_change(lines[i - 1]) && !difference_is_change(lines[i]))
			table_remark(table, 0, "");
		add_line(table, lines[i], titles ? titles_get(titles, i) : "");
	}
}

static int print_table(const struct difference *const *lines, size_t n)
{
	AUTO_CLEAR(titles) titles = { .keys_are_rows = true };
	AUTO_CLEAR(table) trial = { 0 };
	AUTO_CLEAR(table) table = { 0 };
	size_t room = display_columns() ?: SIZE_MAX;

	for (size_t i = 0; i < n; i++) {
		const struct subject *subject = lines[i]->subject;

		titles_add(&titles, subject->title,
		           subject->is_task ? subject->title : subject->key);
	}
	fill_table(&trial, lines, n, NULL);
	room -= MIN(room, table_indent(&trial, trial.n_columns - 1));
	if (titles_fit(&titles, MAX(room, TITLE_WIDTH_MIN)) < 0)
		return -ENOMEM;
	fill_table(&table, lines, n, &titles);
	putchar('\n');
	return table_print(&table, stdout);
}

static void print_totals(const size_t counts[VERDICT_COUNT], size_t n_idle, size_t n_hidden)
{
	const char *separator = "";

	putchar('\n');
	for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
		if (counts[verdict] > 0 || verdict == VERDICT_CHANGED)
			printf("%s%zu %s", TAKE(separator, ", "), counts[verdict],
			       verdict_name(verdict));
	if (n_idle > 0)
		printf(", %zu idle", n_idle);
	printf("%s\n", n_hidden > 0 ? "; --all shows them all" : "");
	if (counts[VERDICT_UNKNOWN] > 0)
		printf("unknown: it has a value in fewer than %d steps before or after\n",
		       VARIATION_STEPS_MIN);
}

static int print_text(const struct diff_report *report)
{
	AUTO_FREE const struct difference **lines =
	        calloc(report->n_differences + 1, sizeof(*lines));
	size_t n = 0, n_idle = 0, counts[VERDICT_COUNT] = { 0 };
	size_t room[] = { [true] = CHANGES_SHOWN, [false] = OTHERS_SHOWN };

	if (!lines)
		return -ENOMEM;
	for (size_t i = 0; i < report->n_differences; i++) {
		const struct difference *difference = &report->differences[i];
		size_t *left = &room[difference_is_change(difference)];
		bool idle = difference_is_idle(difference);

		n_idle += idle;
		counts[difference->variation.verdict] += !idle;
		if (report->all || (!idle && *left > 0)) {
			lines[n++] = difference;
			*left -= *left > 0;
		}
	}
	print_window("before", &report->comparison->windows[SIDE_BEFORE]);
	print_window("after", &report->comparison->windows[SIDE_AFTER]);
	if (n > 0 && print_table(lines, n) < 0)
		return -ENOMEM;
	print_totals(counts, n_idle, report->n_differences - n);
	return 0;
}

int diff_print(const struct diff_report *report, enum format format)
{
	return format == FORMAT_TABLE ? print_text(report) : print_records(report, format);
}
