#include "stat/sublines.h"

#include "view/distribution.h"
#include "view/parts.h"

#define TABLE_PARTS 10

/* `sum` is over all runs, and in the event's raw unit unless it counts occurrences. */
static struct stat_line make_line(const struct stat_line *parent, enum stat_line_kind kind,
                                  const char *name, uint64_t sum)
{
	uint64_t n_runs = kind == LINE_QUANTILE ? 1 : parent->cell->spread.count;
	bool occurrences = kind == LINE_COUNT || kind == LINE_BUCKET;
	double scale = occurrences ? 1 : stat_line_scale(parent);

	return (struct stat_line){
		.row = parent->row,
		.cell = parent->cell,
		.name = name,
		.kind = kind,
		.parent = parent,
		.scaled = !occurrences && parent->scaled,
		.count = sum / n_runs + (sum % n_runs >= (n_runs + 1) / 2),
		.amount = (double)sum / (double)n_runs * scale,
		.unit = occurrences ? "" : parent->unit,
		.coverage = parent->coverage,
		.percent = parent->percent,
	};
}

static int visit_parts(const struct stat_request *request, const struct stat_line *parent,
                       stat_line_fn visit, void *userdata)
{
	bool table = request->format == STAT_TABLE;
	size_t max = request->has_max_parts ? request->max_parts : table ? TABLE_PARTS : SIZE_MAX;
	AUTO_CLEAR(parts) parts = { 0 };
	int r = parts_rank(&parts, &parent->cell->breakdown, SUBTOTAL_TOTAL, max);
	size_t n_lines = parts.n_shown + (table && parts.n_shown > 0 && parts.n_more > 0);

	for (size_t i = 0; r == 0 && i < n_lines; i++) {
		bool is_rest = i == parts.n_shown;
		uint64_t sum = is_rest ? parts.rest : parts.sorted[i]->total;
		struct human more = parts_more(&parts), share = parts_share(&parts, sum);
		struct stat_line line = make_line(parent, LINE_PART,
		                                  is_rest ? more.text : parts.sorted[i]->name, sum);

		line.share = share.text;
		r = visit(userdata, &line);
	}
	return r;
}

static int visit_buckets(const struct stat_line *parent, stat_line_fn visit, void *userdata)
{
	const struct breakdown *breakdown = &parent->cell->breakdown;
	int r = 0;

	for (size_t i = 0; r == 0 && i < breakdown->n_buckets; i++) {
		struct stat_line line =
		        make_line(parent, LINE_BUCKET, "", breakdown->buckets[i].total);

		line.bound = breakdown->buckets[i].bound;
		if (line.count > 0)
			r = visit(userdata, &line);
	}
	return r;
}

/* With -r the percentiles are those of all runs together, since a mean of them means nothing. */
static int visit_distribution(const struct stat_line *parent, stat_line_fn visit, void *userdata)
{
	struct distribution distribution =
	        distribution_of(&parent->cell->breakdown, SUBTOTAL_TOTAL);
	struct stat_line line = make_line(parent, LINE_COUNT, "count", distribution.count);
	int r = visit(userdata, &line);

	for (enum quantile i = 0; r == 0 && distribution.count > 0 && i < QUANTILE_COUNT; i++) {
		line = make_line(parent, LINE_QUANTILE, quantile_name(i), distribution.bounds[i]);
		if (stat_event_is_time(parent->event))
			line.seconds_per_amount = parent->event->scale / stat_line_scale(parent);
		r = visit(userdata, &line);
	}
	return r;
}

int stat_sublines_visit(const struct stat_request *request, const struct stat_line *line,
                        stat_line_fn visit, void *userdata)
{
	int r;

	if (!line->event || line->missing)
		return 0;
	r = visit_parts(request, line, visit, userdata);
	if (r < 0 || !event_spec_is_histogram(line->event))
		return r;
	return (request->format == STAT_CSV ? visit_buckets : visit_distribution)(line, visit,
	                                                                          userdata);
}

void stat_subline_add_name(struct buffer *out, const struct stat_line *line)
{
	if (line->kind == LINE_PART)
		buffer_printf(out, "%s[%s]", line->parent->name, line->name);
	else
		buffer_printf(out, "%s(%s)", line->name, line->parent->name);
}
