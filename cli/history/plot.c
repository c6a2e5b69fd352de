/*
 * The report as SVG: a panel for each event and metric, all on one time axis. Each pixel column
 * draws the lowest and the highest sample in it, so the file stays small and no burst is lost.
 */
#include <locale.h>
#include <math.h>
#include <sys/param.h>

#include "history/frame.h"
#include "history/heat_map.h"
#include "history/notes.h"
#include "view/parts.h"

#define PLOT_HEIGHT 150
#define PANEL_HEIGHT (PLOT_HEIGHT + 84)
#define LINE 18
#define LINE_CHARACTERS 150
#define LEGEND_CHARACTERS 36
#define DEFAULT_ROWS 5
#define DEFAULT_HEAT_MAPS 3

/* Okabe and Ito's colours, which stay apart for colour-blind readers. */
static const char *const colours[] = { "#d55e00", "#0072b2", "#009e73", "#cc79a7",
	                               "#e69f00", "#56b4e9", "#444444" };
#define ROWS_MAX ARRAY_SIZE(colours)

struct plot {
	const struct report *report;
	struct buffer body;
	struct buffer sentence;
	double y;
	/* Who last had each colour, so that a row keeps its own from panel to panel. */
	const struct trace *owners[ROWS_MAX];
	bool has_gaps;
	bool has_estimates;
};

struct panel {
	size_t track;
	const struct trace *traces[ROWS_MAX];
	const char *colours[ROWS_MAX];
	size_t n_traces;
	size_t n_active;
	double top;
	double low;
	double high;
};

static void plot_clear(struct plot *plot)
{
	buffer_clear(&plot->body);
	buffer_clear(&plot->sentence);
}

static double place_y(const struct panel *panel, double value)
{
	return panel->top + PLOT_HEIGHT * (panel->high - value) / (panel->high - panel->low);
}

static void pick_colours(struct plot *plot, struct panel *panel)
{
	bool taken[ROWS_MAX] = { 0 };

	/* In turn: the row's own colour, one that nobody has had, any that is free here. */
	for (int pass = 0; pass < 3; pass++) {
		for (size_t i = 0; i < panel->n_traces; i++) {
			for (size_t c = 0; c < ROWS_MAX && !panel->colours[i]; c++) {
				if (taken[c] ||
				    (pass < 2 &&
				     plot->owners[c] != (pass ? NULL : panel->traces[i])))
					continue;
				taken[c] = true;
				plot->owners[c] = panel->traces[i];
				panel->colours[i] = colours[c];
			}
		}
	}
}

/* Widens the panel's range to round numbers, and returns the distance between them. */
static double choose_range(struct panel *panel)
{
	double rough, power, step;

	for (size_t i = 0; i < panel->n_traces; i++) {
		const struct series *series = trace_series(panel->traces[i], panel->track);

		panel->low = fmin(panel->low, series->low);
		panel->high = fmax(panel->high, series->peak.value);
	}
	rough = fmax(panel->high - panel->low, 1e-30) / 5;
	power = pow(10, floor(log10(rough)));
	step = power * (rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
	panel->low = floor(panel->low / step) * step;
	panel->high = fmax(ceil(panel->high / step) * step, panel->low + step);
	return step;
}

static struct human name_value_axis(const struct track *track)
{
	if (track->is_metric)
		return human_printf(track->unit.is_time ? "time" : "value");
	if (track->unit.is_time)
		return human_printf("time per second");
	if (*track->unit.name.text)
		return reading_rate_unit(&track->unit);
	return human_printf("%s per second", track->histogram ? "sum" : "events");
}

static void draw_value_axis(struct plot *plot, const struct panel *panel, double step)
{
	const struct track *track = &plot->report->timeline.tracks[panel->track];

	for (long i = lround(panel->low / step); i <= lround(panel->high / step); i++) {
		double y = place_y(panel, (double)i * step);

		svg_line(&plot->body, LEFT, y, LEFT + PLOT_WIDTH, y, i == 0 ? AXIS : GRID);
		svg_text(&plot->body, LEFT - 7, y + 4, "text-anchor=\"end\" " FAINT, SIZE_MAX,
		         (track->unit.is_time ? human_seconds : human_number)((double)i * step)
		                 .text);
	}
	svg_text(&plot->body, -(panel->top + PLOT_HEIGHT / 2.0), MARGIN + 9,
	         "transform=\"rotate(-90)\" text-anchor=\"middle\" " FAINT, 24,
	         name_value_axis(track).text);
}

/* Shades where no row at all was measured, and where a row that is drawn was estimated. */
static void draw_shading(struct plot *plot, const struct panel *panel)
{
	const struct timeline *timeline = &plot->report->timeline;
	struct bin all[PLOT_WIDTH] = { 0 }, drawn[PLOT_WIDTH] = { 0 };
	const char *open = NULL;
	size_t start = 0;

	for (size_t i = 0; i < timeline->n_traces; i++)
		series_bin(trace_series(timeline->traces[i], panel->track), 0,
		           (double)timeline->end, all, PLOT_WIDTH);
	for (size_t i = 0; i < panel->n_traces; i++)
		series_bin(trace_series(panel->traces[i], panel->track), 0, (double)timeline->end,
		           drawn, PLOT_WIDTH);
	for (size_t x = 0; x <= PLOT_WIDTH; x++) {
		static const char gap[] = GAP_FILL, estimate[] = ESTIMATE_FILL;
		const char *fill = NULL;

		if (x < PLOT_WIDTH)
			fill = !all[x].measured ? gap : drawn[x].estimated ? estimate : NULL;
		if (fill == open)
			continue;
		if (open)
			svg_rect(&plot->body, LEFT + (double)start, panel->top, (double)(x - start),
			         PLOT_HEIGHT, open);
		plot->has_gaps |= fill == gap;
		plot->has_estimates |= fill == estimate;
		open = fill;
		start = x;
	}
}

/* One path through the bins that are exact, or through those that are estimates. */
static void draw_path(struct buffer *svg, const struct panel *panel, const struct bin *bins,
                      const char *colour, bool estimated)
{
	size_t before = svg->size, opening;
	bool drawing = false;

	buffer_printf(svg, "<path fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" %sd=\"", colour,
	              estimated ? "stroke-dasharray=\"4 2\" " : "");
	opening = svg->size;
	for (size_t x = 0; x <= PLOT_WIDTH; x++) {
		const struct bin *bin = &bins[x];
		bool wanted = x < PLOT_WIDTH && bin->measured && bin->estimated == estimated;
		bool joined = x > 0 && bins[x - 1].measured;

		if (drawing && wanted && bin->min == bin->max && bin->max == bins[x - 1].last)
			continue;
		if (drawing)
			buffer_printf(svg, "H%zu", LEFT + x);
		else if (wanted)
			buffer_printf(svg, "M%zu %.1f", LEFT + x,
			              place_y(panel, joined ? bins[x - 1].last : bin->last));
		drawing = wanted;
		if (wanted && bin->min < bin->max)
			buffer_printf(svg, "V%.1fV%.1f", place_y(panel, bin->max),
			              place_y(panel, bin->min));
		if (wanted)
			buffer_printf(svg, "V%.1f", place_y(panel, bin->last));
	}
	if (svg->size == opening)
		svg->size = before;
	else
		buffer_add_string(svg, "\"/>\n");
}

static void draw_rows(struct plot *plot, const struct panel *panel)
{
	const struct series *highest = NULL;
	const char *colour = NULL;
	double length = (double)MAX(plot->report->timeline.end, 1);

	/* The busiest last, and so on top. */
	for (size_t i = panel->n_traces; i-- > 0;) {
		const struct series *series = trace_series(panel->traces[i], panel->track);
		struct bin bins[PLOT_WIDTH] = { 0 };

		if (!highest || series->peak.value >= highest->peak.value) {
			highest = series;
			colour = panel->colours[i];
		}
		series_bin(series, 0, length, bins, PLOT_WIDTH);
		draw_path(&plot->body, panel, bins, panel->colours[i], false);
		draw_path(&plot->body, panel, bins, panel->colours[i], true);
	}
	if (highest)
		buffer_printf(&plot->body,
		              "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\"/>\n",
		              LEFT + PLOT_WIDTH * (double)highest->peak_place / length,
		              place_y(panel, highest->peak.value), colour);
}

static void draw_legend(struct plot *plot, const struct panel *panel)
{
	const struct track *track = &plot->report->timeline.tracks[panel->track];
	double y = panel->top + 8;

	for (size_t i = 0; i < panel->n_traces; i++) {
		const struct series *series = trace_series(panel->traces[i], panel->track);

		svg_rect(&plot->body, LEGEND_LEFT, y - 6, 14, 4,
		         human_printf("fill=\"%s\"", panel->colours[i]).text);
		svg_text(&plot->body, LEGEND_LEFT + 20, y, "", SIZE_MAX,
		         report_title(plot->report, panel->traces[i]));
		buffer_printf(&plot->sentence, "peak %s",
		              report_value(track, series->peak.value, series->peak.estimated).text);
		if (!track->is_metric)
			buffer_printf(&plot->sentence, ", total %s",
			              reading_amount(series->count, series->estimated, &track->unit)
			                      .text);
		buffer_add_string(&plot->sentence, panel->traces[i]->gone ? ", gone" : "");
		svg_sentence(&plot->body, LEGEND_LEFT + 20, y + 12, "font-size=\"10\" " FAINT, 48,
		             &plot->sentence);
		y += 29;
	}
	if (panel->n_active > panel->n_traces)
		svg_text(&plot->body, LEGEND_LEFT + 20, y, FAINT, SIZE_MAX,
		         human_printf("and %zu more", panel->n_active - panel->n_traces).text);
}

static void draw_panel(struct plot *plot, struct panel *panel)
{
	double step = choose_range(panel);

	panel->top = plot->y + 44;
	pick_colours(plot, panel);
	report_add_name(plot->report, panel->track, &plot->sentence);
	svg_sentence(&plot->body, LEFT, panel->top - 27, "font-size=\"14\" font-weight=\"bold\"",
	             80, &plot->sentence);
	report_add_peak(plot->report, panel->track, report_highest(plot->report, panel->track),
	                true, &plot->sentence);
	svg_sentence(&plot->body, LEFT, panel->top - 11, FAINT, 140, &plot->sentence);
	draw_shading(plot, panel);
	frame_draw_time_axis(&plot->body, &plot->report->timeline, panel->top,
	                     panel->top + PLOT_HEIGHT);
	draw_value_axis(plot, panel, step);
	draw_rows(plot, panel);
	draw_legend(plot, panel);
	plot->y += PANEL_HEIGHT + (panel->n_traces > DEFAULT_ROWS ? 29 : 0);
}

/* Puts the sentence on a line of its own, after a swatch if `fill` is given. */
static void draw_note(struct plot *plot, const char *fill)
{
	plot->y += LINE;
	if (fill)
		svg_rect(&plot->body, LEFT, plot->y - 10, 18, 12, fill);
	svg_sentence(&plot->body, LEFT + (fill ? 24 : 0), plot->y, FAINT, LINE_CHARACTERS,
	             &plot->sentence);
}

static void draw_parts(struct plot *plot, const struct panel *panel)
{
	double top = plot->y;

	for (size_t i = 0; i < panel->n_traces; i++) {
		const struct series *series = trace_series(panel->traces[i], panel->track);
		size_t lead_size;

		buffer_printf(&plot->sentence,
		              "%s: ", report_title(plot->report, panel->traces[i]));
		lead_size = plot->sentence.size;
		parts_add_sentence(&plot->sentence, &series->breakdown, &plot->report->titles,
		                   plot->report->parts,
		                   LINE_CHARACTERS - MIN(lead_size, LINE_CHARACTERS / 2));
		if (plot->sentence.size > lead_size || plot->sentence.failed)
			draw_note(plot, human_printf("fill=\"%s\"", panel->colours[i]).text);
		buffer_reset(&plot->sentence);
	}
	plot->y += plot->y > top ? 12 : 0;
}

/* A map for each row: in a sum of rows, a busy one would hide the slow ones. */
static void draw_heat_maps(struct plot *plot, const struct panel *panel)
{
	size_t count = MIN(panel->n_traces, plot->report->rows ?: DEFAULT_HEAT_MAPS);

	plot->y += heat_maps_draw(&plot->body, plot->report, panel->track, panel->traces, count,
	                          plot->y, &plot->has_gaps);
}

static size_t rows_drawn(const struct report *report)
{
	return MIN(report->rows ?: DEFAULT_ROWS, ROWS_MAX);
}

static struct panel choose_rows(const struct report *report, size_t track)
{
	struct panel panel = { .track = track };

	panel.n_traces = timeline_busiest(&report->timeline, track, report->order, panel.traces,
	                                  rows_drawn(report), &panel.n_active);
	return panel;
}

static void add_note(void *userdata, struct buffer *note)
{
	struct plot *plot = userdata;

	plot->y += LINE;
	svg_sentence(&plot->body, LEFT, plot->y, FAINT, LINE_CHARACTERS, note);
}

static void draw_notes(struct plot *plot)
{
	const struct timeline *timeline = &plot->report->timeline;

	if (plot->has_gaps) {
		buffer_add_string(&plot->sentence, "not measured");
		draw_note(plot, GAP_FILL);
	}
	if (plot->has_estimates) {
		buffer_add_string(&plot->sentence,
		                  "estimated (dashed, ~): counted for only part of "
		                  "each interval, or incomplete");
		draw_note(plot, ESTIMATE_FILL);
	}
	for (size_t i = 0; i < timeline->n_tracks; i++) {
		struct panel panel = choose_rows(plot->report, i);

		if (panel.n_active > 0)
			continue;
		if (panel.n_traces == 0) {
			report_add_unmeasured(plot->report, i, &plot->sentence);
		} else {
			report_add_name(plot->report, i, &plot->sentence);
			buffer_add_string(&plot->sentence, ": ");
			report_add_peak(plot->report, i, panel.traces[0], true, &plot->sentence);
		}
		draw_note(plot, NULL);
	}
	notes_write(plot->report, rows_drawn(plot->report), add_note, plot);
}

static int draw_page(const struct report *report, struct buffer *svg)
{
	AUTO_CLEAR(plot) plot = { .report = report, .y = MARGIN + 16 };

	buffer_printf(&plot.sentence, "%s, by %s", report->set->name, report->set->by);
	svg_sentence(&plot.body, LEFT, plot.y, "font-size=\"18\" font-weight=\"bold\"", 80,
	             &plot.sentence);
	report_add_period(report, &plot.sentence);
	draw_note(&plot, NULL);
	plot.y += 12;
	for (size_t i = 0; i < report->timeline.n_tracks; i++) {
		struct panel panel = choose_rows(report, i);

		if (panel.n_active == 0)
			continue;
		draw_panel(&plot, &panel);
		draw_parts(&plot, &panel);
		draw_heat_maps(&plot, &panel);
	}
	draw_notes(&plot);
	if (!buffer_string(&plot.body))
		return -ENOMEM;
	buffer_printf(svg,
	              "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	              "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%.0f\" "
	              "viewBox=\"0 0 %d %.0f\" font-family=\"sans-serif\" font-size=\"12\" "
	              "fill=\"#1f2328\">\n"
	              "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n%s</svg>\n",
	              WIDTH, plot.y + MARGIN, WIDTH, plot.y + MARGIN, plot.body.data);
	return svg->failed ? -ENOMEM : 0;
}

int report_plot(struct report *report, struct buffer *svg)
{
	/* The file is UTF-8 whatever the terminal is, and names are fitted to that. */
	locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(unicode);
	int r = titles_fit(&report->titles, LEGEND_CHARACTERS) ?: draw_page(report, svg);

	uselocale(before);
	if (unicode)
		freelocale(unicode);
	return r;
}
