#include "top/sheet.h"

#include <math.h>
#include <sys/param.h>

enum {
	TURNED_NOW,
	TURNED_TOTAL,
	TURNED_COLUMNS
};

void sheet_clear(struct sheet *sheet)
{
	free(sheet->columns);
	free(sheet->lines);
}

static struct human unit_of(const struct track *track)
{
	return track->is_metric ? human_printf("%s", "") : reading_rate_unit(&track->unit);
}

struct sheet_cell sheet_cell(const struct sheet *sheet, const struct sheet_line *line,
                             size_t column)
{
	size_t index = sheet->turned ? line->track : sheet->columns[column].track;
	const struct track *track = &sheet->top->timeline.tracks[index];
	struct sheet_cell cell = { 0 };
	uint64_t total;

	if (sheet->turned && column == TURNED_TOTAL) {
		cell.reading.estimated = counterd_row_estimated(line->row, track->name);
		if (!track->is_metric && counterd_row_total(line->row, track->name, &total) == 0)
			cell.text = reading_amount(total, cell.reading.estimated, &track->unit);
		return cell;
	}
	cell.reading = trace_series(line->trace, index)->latest;
	cell.text = reading_text(cell.reading);
	if (sheet->turned && !cell.reading.reason)
		cell.text = human_printf("%s %-4s", cell.text.text, unit_of(track).text);
	return cell;
}

static bool is_shown(const struct sheet *sheet, const struct track *track)
{
	const char *name;

	/* An uncounted event has a note instead. One that a reload took away has neither. */
	if (!track->is_metric)
		return counterd_row_total(counterd_sample_row(sheet->sample, 0), track->name,
		                          &(uint64_t){ 0 }) != -ENOENT &&
		       !catalog_event_is_uncounted(catalog_event(sheet->top->set, track->name));
	for (size_t i = 0; (name = catalog_metric(sheet->top->set, i)); i++)
		if (strcmp(name, track->name) == 0)
			return true;
	return false;
}

static void add_line(struct sheet *sheet, struct sheet_line line)
{
	sheet->n_unfiltered++;
	if (strcasestr(line.label, sheet->top->filter))
		sheet->lines[sheet->n_lines++] = line;
}

static void build_turned(struct sheet *sheet)
{
	const struct timeline *timeline = &sheet->top->timeline;

	sheet->columns[TURNED_NOW].title = "now     ";
	sheet->columns[TURNED_TOTAL].title = "total";
	sheet->n_columns = TURNED_COLUMNS;
	for (size_t i = 0; i < timeline->n_tracks; i++)
		if (is_shown(sheet, &timeline->tracks[i]))
			add_line(sheet, (struct sheet_line){ timeline->tracks[i].name,
			                                     counterd_sample_row(sheet->sample, 0),
			                                     timeline->latest[0], i, -(double)i });
}

static void build_rows(struct sheet *sheet)
{
	const struct top *top = sheet->top;
	const struct timeline *timeline = &top->timeline;
	const struct counterd_row *row;
	size_t sort;

	for (size_t i = 0; i < timeline->n_tracks; i++)
		if (is_shown(sheet, &timeline->tracks[i]))
			sheet->columns[sheet->n_columns++] =
			        (struct sheet_column){ timeline->tracks[i].name,
				                       unit_of(&timeline->tracks[i]), i };
	sort = MIN((size_t)MAX(top->sort, 0), MAX(sheet->n_columns, 1) - 1);
	for (size_t i = 0; (row = counterd_sample_row(sheet->sample, i)); i++) {
		struct sheet_line line = {
			.label = timeline->latest[i]->label,
			.row = row,
			.trace = timeline->latest[i],
			.track = sheet->columns[sort].track,
		};

		if (sheet->n_columns > 0) {
			struct reading reading = sheet_cell(sheet, &line, sort).reading;

			line.rank = reading.reason ? NAN : reading.value;
		}
		add_line(sheet, line);
	}
}

static int compare_lines(const void *left, const void *right, void *userdata)
{
	const struct sheet_line *a = left, *b = right;
	const struct top *top = ((const struct sheet *)userdata)->top;
	int sign = top->reversed ? -1 : 1, by_name = strverscmp(a->label, b->label);

	if (top->sort == SORT_BY_NAME)
		return sign * by_name;
	if (isnan(a->rank) != isnan(b->rank))
		return isnan(a->rank) ? 1 : -1;
	return a->rank > b->rank ? -sign : a->rank < b->rank ? sign : by_name;
}

int sheet_build(struct sheet *sheet, const struct top *top)
{
	const struct timeline *timeline = &top->timeline;
	size_t n_rows = 0;

	sheet->top = top;
	sheet->sample = top->latest && top->set ? counterd_reply_sample(top->latest) : NULL;
	while (sheet->sample && counterd_sample_row(sheet->sample, n_rows))
		n_rows++;
	if (n_rows == 0)
		return 0;
	sheet->columns = calloc(timeline->n_tracks + TURNED_COLUMNS, sizeof(*sheet->columns));
	sheet->lines = calloc(n_rows + timeline->n_tracks, sizeof(*sheet->lines));
	if (!sheet->columns || !sheet->lines)
		return -ENOMEM;
	sheet->turned = strcmp(top->set->by, "total") == 0;
	if (sheet->turned)
		build_turned(sheet);
	else
		build_rows(sheet);
	qsort_r(sheet->lines, sheet->n_lines, sizeof(*sheet->lines), compare_lines, sheet);
	return 0;
}

static const char *owner_of(const struct sheet *sheet, size_t line)
{
	return sheet->turned ? sheet->lines[line].label : sheet->lines[line].trace->identity;
}

int sheet_select(const struct sheet *sheet, struct top *top, int page_lines)
{
	for (size_t i = 0; top->selected_owner && i < sheet->n_lines; i++)
		if (strcmp(owner_of(sheet, i), top->selected_owner) == 0)
			top->selected_line = (long)i;
	top->selected_line = MAX(MIN(top->selected_line, (long)sheet->n_lines - 1), 0);
	top->first_line =
	        MIN(MAX(top->first_line, top->selected_line - page_lines + 1), top->selected_line);
	if (!TAKE(top->selection_moved, false))
		return 0;
	free(top->selected_owner);
	top->selected_owner = strdup(owner_of(sheet, (size_t)top->selected_line));
	return top->selected_owner ? 0 : -ENOMEM;
}
