#include "top/sheet.h"

#include <math.h>
#include <sys/param.h>

#include "engine/label.h"
#include "top/filter.h"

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
	const struct track *track = &sheet->level->timeline.tracks[index];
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
	/* What it lacks for good must not widen the column. */
	if (line == &sheet->remainder && cell.reading.reason)
		cell.text = human_printf("-");
	if (sheet->turned && !cell.reading.reason)
		cell.text = human_printf("%s %-4s", cell.text.text, unit_of(track).text);
	return cell;
}

static bool is_shown(const struct sheet *sheet, const struct track *track)
{
	const char *name;

	/* An uncounted event has a note instead. One that a reload took away has neither. */
	if (!track->is_metric)
		return counterd_row_total(reading_row_or_remainder(sheet->sample, 0), track->name,
		                          &(uint64_t){ 0 }) != -ENOENT &&
		       !catalog_event_is_uncounted(catalog_event(sheet->level->set, track->name));
	for (size_t i = 0; (name = catalog_metric(sheet->level->set, i)); i++)
		if (strcmp(name, track->name) == 0)
			return true;
	return false;
}

static void add_line(struct sheet *sheet, struct sheet_line line, bool by_labels)
{
	const char *filter = sheet->level->view.filter;

	sheet->n_unfiltered++;
	line.ordinal = sheet->n_lines;
	if (strcasestr(line.label, filter) || (by_labels && filter_finds_labels(filter, line.row)))
		sheet->lines[sheet->n_lines++] = line;
}

static void build_turned(struct sheet *sheet)
{
	const struct timeline *timeline = &sheet->level->timeline;

	sheet->columns[TURNED_NOW].title =
	        replay_is_active(&sheet->top->replay) ? "then     " : "now     ";
	sheet->columns[TURNED_TOTAL].title = "total";
	sheet->n_columns = TURNED_COLUMNS;
	for (size_t i = 0; i < timeline->n_tracks; i++)
		if (is_shown(sheet, &timeline->tracks[i]))
			add_line(sheet,
			         (struct sheet_line){ timeline->tracks[i].name,
			                              counterd_sample_row(sheet->sample, 0),
			                              timeline->latest[0], i, -(double)i },
			         false);
}

/* Below the first level, what finds the row that was entered would find every line. */
static bool filters_by_labels(const struct sheet *sheet)
{
	const struct level *level = sheet->level;
	const struct counterd_row *parent =
	        level->parent_key ? level_find_row(level - 1, level->parent_key) : NULL;

	return !parent || !(strcasestr(level->title, level->view.filter) ||
	                    filter_finds_labels(level->view.filter, parent));
}

static void add_column(struct sheet *sheet, const char *name, bool is_metric)
{
	const struct timeline *timeline = &sheet->level->timeline;
	size_t i = timeline_find(timeline, name, is_metric);

	if (i < timeline->n_tracks && sheet->n_columns < timeline->n_tracks &&
	    is_shown(sheet, &timeline->tracks[i]))
		sheet->columns[sheet->n_columns++] =
		        (struct sheet_column){ timeline->tracks[i].name,
			                       unit_of(&timeline->tracks[i]), i };
}

/* In the set's order. That of the tracks depends on how far back the sparklines reach. */
static void build_columns(struct sheet *sheet)
{
	const char *name;

	sheet->n_columns = 0;
	for (size_t i = 0; (name = counterd_sample_event(sheet->sample, i)); i++)
		add_column(sheet, name, false);
	for (size_t i = 0; (name = catalog_metric(sheet->level->set, i)); i++)
		add_column(sheet, name, true);
}

/* A reload may move the sorted column. While it is absent, the first stands in for it. */
static int follow_sort(const struct sheet *sheet, struct arrangement *view)
{
	if (view->sort == SORT_BY_NAME || sheet->n_columns == 0)
		return 0;
	if (!view->sort_name)
		view->sort_name =
		        strdup(sheet->columns[MIN((size_t)view->sort, sheet->n_columns - 1)].title);
	if (!view->sort_name)
		return -ENOMEM;
	view->sort = 0;
	for (size_t i = 0; i < sheet->n_columns; i++)
		if (strcmp(sheet->columns[i].title, view->sort_name) == 0)
			view->sort = (int)i;
	return 0;
}

static bool is_in_row_above(const struct level *level, const struct counterd_row *process)
{
	const struct counterd_sample *above = level_sample(level - 1);
	const char *path = counterd_row_label(process, label_name(LABEL_CGROUP)) ?: ".";
	const struct counterd_row *row;

	for (size_t i = 0; above && (row = counterd_sample_row(above, i)); i++) {
		const char *key = counterd_row_key(row);
		size_t length = strlen(key);

		if (strcmp(key, ".") == 0 ||
		    (strncmp(path, key, length) == 0 && (!path[length] || path[length] == '/')))
			return true;
	}
	return false;
}

static void build_rows(struct sheet *sheet)
{
	const struct level *level = sheet->level;
	size_t sort = MIN((size_t)MAX(level->view.sort, 0), MAX(sheet->n_columns, 1) - 1);
	bool by_labels = filters_by_labels(sheet);
	const struct counterd_row *row;

	for (size_t i = 0; (row = reading_row_or_remainder(sheet->sample, i)); i++) {
		const char *pid = counterd_row_label(row, label_name(LABEL_PID));
		struct sheet_line line = {
			.label = level->timeline.latest[i]->label,
			.row = row,
			.trace = level->timeline.latest[i],
			.track = sheet->columns[sort].track,
			.row_index = i,
		};

		if (row == counterd_sample_remainder(sheet->sample)) {
			sheet->remainder = line;
			continue;
		}
		if (level->pid && strcmp(pid ?: "", level->pid) != 0)
			continue;
		if (level->of_remainder && is_in_row_above(level, row))
			continue;
		if (sheet->n_columns > 0) {
			struct reading reading = sheet_cell(sheet, &line, sort).reading;

			line.rank = reading.reason ? NAN : reading.value;
		}
		add_line(sheet, line, by_labels);
	}
}

static int compare_lines(const void *left, const void *right, void *userdata)
{
	const struct sheet_line *a = left, *b = right;
	const struct arrangement *view = userdata;
	int sign = view->reversed ? -1 : 1, by_name = strverscmp(a->label, b->label);

	if (view->sort == SORT_BY_NAME)
		return sign * by_name;
	if (isnan(a->rank) != isnan(b->rank))
		return isnan(a->rank) ? 1 : -1;
	return a->rank > b->rank ? -sign : a->rank < b->rank ? sign : by_name;
}

static const char *owner_of(const struct sheet *sheet, const struct sheet_line *line)
{
	return sheet->turned ? line->label : line->trace->identity;
}

int sheet_hold_selection(const struct sheet *sheet, struct arrangement *view)
{
	free(view->selected_owner);
	view->selected_owner = strdup(owner_of(sheet, sheet->selected));
	return view->selected_owner ? 0 : -ENOMEM;
}

bool sheet_lost_selection(const struct sheet *sheet)
{
	const char *owner = sheet->level->view.selected_owner;

	return owner && (!sheet->selected || strcmp(owner_of(sheet, sheet->selected), owner) != 0);
}

static const struct sheet_line *line_at(const struct sheet *sheet, size_t index)
{
	return index < sheet->n_lines ? &sheet->lines[index] : &sheet->remainder;
}

static int select_line(struct sheet *sheet, struct arrangement *view)
{
	/* A filter never finds the remainder. */
	size_t count = sheet->n_lines + (sheet->remainder.row && !*view->filter);

	if (count == 0)
		return 0;
	for (size_t i = 0; view->selected_owner && i < count; i++)
		if (strcmp(owner_of(sheet, line_at(sheet, i)), view->selected_owner) == 0)
			view->selected_line = (long)i;
	view->selected_line = MAX(MIN(view->selected_line, (long)count - 1), 0);
	sheet->selected = line_at(sheet, (size_t)view->selected_line);
	return TAKE(view->selection_moved, false) ? sheet_hold_selection(sheet, view) : 0;
}

int sheet_build(struct sheet *sheet, struct top *top)
{
	struct level *level = top_level(top);
	size_t n_rows = 0, n_tracks = level->timeline.n_tracks;

	sheet->top = top;
	sheet->level = level;
	sheet->sample = level_sample(level);
	while (sheet->sample && reading_row_or_remainder(sheet->sample, n_rows))
		n_rows++;
	if (n_rows == 0 ||
	    (catalog_set_has_failed(level->set) && !counterd_sample_row(sheet->sample, 0)))
		return 0;
	sheet->columns = calloc(n_tracks + TURNED_COLUMNS, sizeof(*sheet->columns));
	sheet->lines = calloc(n_rows + n_tracks, sizeof(*sheet->lines));
	if (!sheet->columns || !sheet->lines)
		return -ENOMEM;
	sheet->turned = strcmp(level->set->by, "total") == 0;
	if (sheet->turned) {
		build_turned(sheet);
	} else {
		build_columns(sheet);
		if (follow_sort(sheet, &level->view) < 0)
			return -ENOMEM;
		build_rows(sheet);
	}
	qsort_r(sheet->lines, sheet->n_lines, sizeof(*sheet->lines), compare_lines, &level->view);
	return select_line(sheet, &level->view);
}
