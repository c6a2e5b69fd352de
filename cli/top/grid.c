#include "top/grid.h"

#include <math.h>
#include <sys/param.h>

#include "top/footer.h"
#include "top/terminal.h"
#include "view/spark.h"
#include "view/title.h"

#define GAP 2
#define NUMBER_WIDTH 7
#define TITLE_WIDTH_MAX 20
#define SPARK_WIDTH_MIN 12
/* Names get more than their third of the screen only while a sparkline keeps this. */
#define SPARK_WIDTH_GOOD 20
#define CGROUP_WIDTH_MIN 16
#define COLUMNS_MAX 64
#define GONE " (gone)"

struct grid {
	const struct level *level;
	const struct sheet *sheet;
	/* Of all the sheet's lines, by ordinal, so that none changes as the screen scrolls. */
	struct titles titles;
	/* The lines that are on the screen. */
	const struct sheet_line *lines;
	int n_lines;
	struct footer footer;
	int label_width;
	int first_column;
	int n_columns;
	int widths[COLUMNS_MAX];
	/* The column of the tasks' cgroups; its width is 0 if it is not shown. */
	int cgroup_x;
	int cgroup_width;
	int spark_x;
	int spark_width;
};

/* A title takes two lines. A long one breaks after a - or a colon; the unit follows it. */
struct title {
	struct human above;
	struct human below;
};

static struct title title_of(const struct grid *grid, int index)
{
	const struct sheet_column *column = &grid->sheet->columns[index];
	const char *name = column->title, *unit = column->unit.text;
	int length = (int)strlen(name), best = 0;

	if (*unit && *unit != '/')
		return (struct title){ human_printf("%s", name), column->unit };
	for (int i = 1; i < length; i++)
		if (strchr("-:_.", name[i - 1]) && abs(length - 2 * i) < abs(length - 2 * best))
			best = i;
	if (length + (int)strlen(unit) <= NUMBER_WIDTH)
		best = 0;
	return (struct title){
		human_printf("%.*s", best, name),
		human_printf("%s%s%s", name + best,
		             *unit && length > 0 && name[length - 1] == '/' ? " " : "", unit)
	};
}

static int column_width(const struct grid *grid, int index)
{
	struct title title = title_of(grid, index);
	size_t width = MAX(display_width(title.above.text), display_width(title.below.text));

	width = MIN(MAX(width, NUMBER_WIDTH), TITLE_WIDTH_MAX);
	for (int i = 0; i < grid->n_lines; i++)
		width = MAX(width,
		            strlen(sheet_cell(grid->sheet, &grid->lines[i], index).text.text));
	if (grid->sheet->remainder.row)
		width = MAX(
		        width,
		        strlen(sheet_cell(grid->sheet, &grid->sheet->remainder, index).text.text));
	return (int)width;
}

/* Takes columns from first_column while they leave a sparkline its room. */
static void fit_columns(struct grid *grid)
{
	int x = 1 + grid->label_width + GAP, limit = terminal_width() - SPARK_WIDTH_MIN - 1;

	for (grid->n_columns = 0; grid->n_columns < COLUMNS_MAX; grid->n_columns++) {
		int index = grid->first_column + grid->n_columns, width;

		if (index >= (int)grid->sheet->n_columns)
			break;
		width = column_width(grid, index);
		if (grid->n_columns > 0 && x + width + GAP > limit)
			break;
		grid->widths[grid->n_columns] = width;
		x += width + GAP;
	}
	grid->spark_x = x;
	grid->spark_width = MAX(MIN(terminal_width() - x - 1, SPARK_WIDTH_MAX), 0);
}

static const char *cgroup_of(const struct sheet_line *line, struct buffer *title)
{
	buffer_reset(title);
	title_add_cgroup(title, line->row);
	return buffer_string(title) ?: "";
}

/* Cgroups get up to half of the sparkline's room, but only when every number is shown. */
static void fit_cgroups(struct grid *grid)
{
	int room = (terminal_width() - grid->spark_x - 1) / 2, width = 0;
	AUTO_CLEAR(buffer) title = { 0 };

	if (grid->n_columns < (int)grid->sheet->n_columns || room < CGROUP_WIDTH_MIN)
		return;
	for (int i = 0; i < grid->n_lines; i++)
		if (strcmp(cgroup_of(&grid->lines[i], &title), grid->level->title) != 0)
			width = MAX(width, (int)display_width(buffer_string(&title) ?: ""));
	/* All may be in the cgroup that the breadcrumb names. Threads are in their process's. */
	if (width == 0 || grid->level->pid)
		return;
	grid->cgroup_x = grid->spark_x;
	grid->cgroup_width = MIN(MAX(width, (int)strlen("cgroup")), room);
	grid->spark_x += grid->cgroup_width + GAP;
	grid->spark_width = MIN(terminal_width() - grid->spark_x - 1, SPARK_WIDTH_MAX);
}

static const char *label_title(const struct grid *grid)
{
	const char *by = grid->level->set->by;

	return grid->sheet->turned ? "event" : by;
}

static const char *label_of(const struct grid *grid, const struct sheet_line *line)
{
	return line == &grid->sheet->remainder ? line->label
	                                       : titles_get(&grid->titles, line->ordinal);
}

static int room_for_labels(const struct grid *grid)
{
	int spare = terminal_width() - 1 - GAP - SPARK_WIDTH_GOOD - 1;

	for (int i = 0; spare > 0 && i < (int)grid->sheet->n_columns; i++)
		spare -= column_width(grid, i) + GAP;
	return MAX(MAX(terminal_width() / 3, spare), 10);
}

static int fit_labels(struct grid *grid)
{
	const struct sheet *sheet = grid->sheet;
	AUTO_FREE size_t *order = calloc(sheet->n_lines + 1, sizeof(*order));
	int room = room_for_labels(grid), width = (int)strlen(label_title(grid)) + 2;

	if (!order)
		return -ENOMEM;
	for (size_t i = 0; i < sheet->n_lines; i++)
		order[sheet->lines[i].ordinal] = i;
	for (size_t i = 0; i < sheet->n_lines; i++)
		titles_add(&grid->titles, sheet->lines[order[i]].label,
		           counterd_row_key(sheet->lines[order[i]].row));
	if (titles_fit(&grid->titles, (size_t)room) < 0)
		return -ENOMEM;
	for (int i = 0; i < grid->n_lines; i++)
		width = MAX(width, (int)(display_width(label_of(grid, &grid->lines[i])) +
		                         (grid->lines[i].trace->gone ? strlen(GONE) : 0)));
	if (sheet->remainder.row)
		width = MAX(width, (int)strlen(sheet->remainder.label));
	if (grid->footer.n_hidden > 0)
		width = MAX(width, (int)strlen(footer_hidden_label(&grid->footer).text));
	grid->label_width = MIN(width, room);
	return 0;
}

static void lay_out(struct grid *grid)
{
	int sort = grid->level->view.sort;

	grid->first_column = MAX(MIN(grid->level->view.first_column, sort), 0);
	for (fit_columns(grid); sort >= grid->first_column + grid->n_columns; fit_columns(grid))
		grid->first_column++;
	fit_cgroups(grid);
}

static void put_right(int y, int x, int width, enum style style, const char *text)
{
	int used = MIN((int)display_width(text), width);

	terminal_put(y, x + width - used, used, style, CUT_START, text);
}

static const char *arrow(bool down)
{
	if (display_is_unicode())
		return down ? "▼" : "▲";
	return down ? "v" : "^";
}

static void draw_titles(const struct grid *grid, int y)
{
	bool by_name = grid->level->view.sort == SORT_BY_NAME;
	int x = 1 + grid->label_width + GAP, hidden;

	terminal_printf(y + 1, 1, by_name ? STYLE_SORTED : STYLE_STRONG, "%s%s", label_title(grid),
	                by_name ? arrow(grid->level->view.reversed) : "");
	if (grid->first_column > 0)
		terminal_printf(y, 1, STYLE_FAINT, "< %d", grid->first_column);
	for (int i = 0; i < grid->n_columns; x += grid->widths[i++] + GAP) {
		bool sorted =
		        grid->first_column + i == grid->level->view.sort && !grid->sheet->turned;
		struct title title = title_of(grid, grid->first_column + i);
		enum style style = sorted ? STYLE_SORTED : STYLE_STRONG;

		put_right(y, x, grid->widths[i], style, title.above.text);
		put_right(y + 1, x, grid->widths[i], style, title.below.text);
		if (sorted)
			terminal_printf(y + 1, x + grid->widths[i], style, "%s",
			                arrow(!grid->level->view.reversed));
	}
	if (grid->cgroup_width > 0)
		terminal_printf(y + 1, grid->cgroup_x, STYLE_STRONG, "cgroup");
	hidden = (int)grid->sheet->n_columns - grid->first_column - grid->n_columns;
	if (hidden > 0)
		terminal_printf(y, grid->spark_x, STYLE_FAINT, "%d more >", hidden);
	terminal_put(
	        y + 1, grid->spark_x, grid->spark_width, STYLE_STRONG, CUT_END,
	        human_printf("%s %s", sheet_recent_word(grid->sheet),
	                     human_duration(level_step_usec(grid->level) * grid->spark_width).text)
	                .text);
}

/* Fills the line's bins, and widens the range to hold them. */
static void bin_line(const struct grid *grid, const struct sheet_line *line, struct bin *bins,
                     struct bin *range)
{
	double end = (double)grid->level->timeline.end;

	series_bin(trace_series(line->trace, line->track),
	           end - (double)level_step_usec(grid->level) * grid->spark_width, end, bins,
	           (size_t)grid->spark_width);
	for (int i = 0; i < grid->spark_width; i++) {
		range->min = fminf(range->min, bins[i].min);
		range->max = fmaxf(range->max, bins[i].max);
	}
}

static void draw_cell(const struct grid *grid, int y, int x, int index, struct sheet_cell cell,
                      enum style style)
{
	bool idle = cell.reading.reason || strcmp(cell.text.text, "0") == 0;

	put_right(y, x, grid->widths[index],
	          cell.reading.estimated ? STYLE_WARNING
	          : idle                 ? STYLE_FAINT
	                                 : style,
	          cell.text.text);
}

static void draw_line(const struct grid *grid, const struct sheet_line *line, int y,
                      struct bin range)
{
	bool alerting = !grid->sheet->turned && line != &grid->sheet->remainder &&
	                firing_in_row(top_firing(grid->sheet->top), grid->level->set->name,
	                              counterd_row_key(line->row));
	enum style style = line->trace->gone ? STYLE_FAINT : alerting ? STYLE_ALERT : STYLE_PLAIN;
	const char *mark = line->trace->gone ? GONE : "";
	struct bin bins[SPARK_WIDTH_MAX] = { 0 };
	AUTO_CLEAR(buffer) cgroup = { 0 };
	AUTO_CLEAR(buffer) spark = { 0 };
	int x;

	if (alerting)
		terminal_printf(y, 0, STYLE_ALERT, "!");
	x = terminal_put(y, 1, grid->label_width - (int)strlen(mark), style, CUT_MIDDLE,
	                 label_of(grid, line));
	terminal_printf(y, x, style, "%s", mark);
	x = 1 + grid->label_width + GAP;
	for (int i = 0; i < grid->n_columns; x += grid->widths[i++] + GAP)
		draw_cell(grid, y, x, i, sheet_cell(grid->sheet, line, grid->first_column + i),
		          style);
	if (grid->cgroup_width > 0)
		terminal_put(y, grid->cgroup_x, grid->cgroup_width, style, CUT_MIDDLE,
		             cgroup_of(line, &cgroup));
	bin_line(grid, line, bins, &range);
	spark_add(&spark, bins, (size_t)grid->spark_width, range.min, range.max);
	terminal_put(y, grid->spark_x, grid->spark_width, STYLE_SPARK, CUT_END,
	             buffer_string(&spark) ?: "");
	if (line == grid->sheet->selected)
		terminal_highlight(y, 1, grid->spark_x - GAP);
}

static void draw_footer(const struct grid *grid, int y, struct bin range)
{
	const struct sheet_line *remainder = &grid->sheet->remainder;
	const char *reason = trace_series(remainder->trace, remainder->track)->latest.reason;
	int x = 1 + grid->label_width + GAP;

	if (grid->footer.n_hidden > 0) {
		terminal_put(y, 1, grid->label_width, STYLE_PLAIN, CUT_END,
		             footer_hidden_label(&grid->footer).text);
		for (int i = 0; i < grid->n_columns; x += grid->widths[i++] + GAP)
			draw_cell(grid, y, x, i,
			          footer_hidden_cell(&grid->footer, grid->first_column + i),
			          STYLE_PLAIN);
		y++;
	}
	draw_line(grid, remainder, y, range);
	if (reason && strcmp(reason, "-") != 0)
		terminal_printf(y, grid->spark_x, STYLE_FAINT, "%-*s", grid->spark_width,
		                strcmp(grid->level->set->engine, "perf") == 0 ? "needs BPF"
		                                                              : reason);
}

static void grid_clear(struct grid *grid)
{
	footer_clear(&grid->footer);
	titles_clear(&grid->titles);
}

int grid_draw(struct top *top, const struct sheet *sheet, int y, int end)
{
	AUTO_CLEAR(grid) grid = { .level = sheet->level, .sheet = sheet };
	struct arrangement *view = &top_level(top)->view;
	int height = MAX(end - y - GRID_TITLE_LINES, 0), room;
	struct bin range = { 0 };

	if (footer_init(&grid.footer, sheet, height) < 0)
		return -ENOMEM;
	top->page_lines = room = grid.footer.room;
	view->n_columns = sheet->turned ? 1 : (int)sheet->n_columns;
	view->sort = MIN(view->sort, view->n_columns - 1);
	view->first_line =
	        MIN(MAX(view->first_line, view->selected_line - room + 1), view->selected_line);
	view->first_line = MAX(MIN(view->first_line, (long)sheet->n_lines - room), 0);
	grid.lines = sheet->lines + view->first_line;
	grid.n_lines = (int)MIN((long)sheet->n_lines - view->first_line, room);
	footer_set_shown(&grid.footer, grid.lines, grid.n_lines);
	if (fit_labels(&grid) < 0)
		return -ENOMEM;
	lay_out(&grid);
	view->first_column = grid.first_column;
	view->spark_width = grid.spark_width;

	draw_titles(&grid, y);
	/* Rows share one scale, so that heights can be compared. Events each have their own. */
	for (int i = 0; i < grid.n_lines && !sheet->turned; i++)
		bin_line(&grid, &grid.lines[i], (struct bin[SPARK_WIDTH_MAX]){ 0 }, &range);
	if (room < height)
		bin_line(&grid, &sheet->remainder, (struct bin[SPARK_WIDTH_MAX]){ 0 }, &range);
	for (int i = 0; i < grid.n_lines; i++)
		draw_line(&grid, &grid.lines[i], y + GRID_TITLE_LINES + i, range);
	if (room < height)
		draw_footer(&grid, y + GRID_TITLE_LINES + grid.n_lines, range);
	return 0;
}
