#include "stat/line.h"

#include <math.h>

#include "base/clock.h"
#include "base/duration.h"
#include "view/reading.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define LOADS(cache) PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache
#define MISSES(cache) LOADS(cache) | PERF_COUNT_HW_CACHE_RESULT_MISS << 16

struct generic {
	uint32_t type;
	uint64_t config;
};

/* A unit with a % is of a percentage. */
static const struct {
	struct generic above, below;
	const char *unit;
} ratios[] = {
	{ { HARDWARE(INSTRUCTIONS) }, { HARDWARE(CPU_CYCLES) }, "insn per cycle" },
	{ { HARDWARE(BRANCH_MISSES) }, { HARDWARE(BRANCH_INSTRUCTIONS) }, "% of all branches" },
	{ { HARDWARE(CACHE_MISSES) }, { HARDWARE(CACHE_REFERENCES) }, "% of all cache refs" },
	{ { HARDWARE(STALLED_CYCLES_FRONTEND) }, { HARDWARE(CPU_CYCLES) }, "% of all cycles" },
	{ { HARDWARE(STALLED_CYCLES_BACKEND) }, { HARDWARE(CPU_CYCLES) }, "% of all cycles" },
	{ { MISSES(L1D) }, { LOADS(L1D) }, "% of L1-dcache-loads" },
	{ { MISSES(L1I) }, { LOADS(L1I) }, "% of L1-icache-loads" },
	{ { MISSES(LL) }, { LOADS(LL) }, "% of LLC-loads" },
	{ { MISSES(DTLB) }, { LOADS(DTLB) }, "% of dTLB-loads" },
	{ { MISSES(ITLB) }, { LOADS(ITLB) }, "% of iTLB-loads" },
};

static bool is_generic(const struct event_spec *event, struct generic generic)
{
	return event->n_parts > 0 && event->parts[0].attr.type == generic.type &&
	       (event->parts[0].attr.config & PERF_HW_EVENT_MASK) == generic.config;
}

/* The count of another generic event on the same PMUs and levels, or 0. */
static double find_partner(const struct stat_line *line, struct generic wanted)
{
	const struct stat_set *set = line->row->set;
	const struct event_part *own = line->event->parts;

	for (size_t i = 0; i < set->n_events; i++) {
		const struct event_spec *other = &set->config->events.events[i];
		const struct stat_cell *cell = &line->row->cells[i];

		if (is_generic(other, wanted) && !cell->incomplete && !line->cell->incomplete &&
		    cell->spread.count > 0 && other->n_parts == line->event->n_parts &&
		    strcmp(other->parts->pmu, own->pmu) == 0 &&
		    other->parts->attr.exclude_user == own->attr.exclude_user &&
		    other->parts->attr.exclude_kernel == own->attr.exclude_kernel)
			return cell->spread.mean;
	}
	return 0;
}

static bool derive(struct stat_line *line, double above, double below, const char *unit)
{
	if (below <= 0)
		return false;
	line->derived = above / below;
	line->derived_unit = unit;
	return true;
}

static void derive_figure(struct stat_line *line, double wall_nsec, double cpu_nsec)
{
	static const char *const rates[] = { "/sec", "K/sec", "M/sec", "G/sec" };
	const struct event_spec *event = line->event;
	double count = line->cell->spread.mean;
	size_t step = 0;

	if (event->kind == EVENT_SOFTWARE && event->unit &&
	    derive(line, count, wall_nsec, "CPUs utilized"))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(ratios); i++)
		if (is_generic(event, ratios[i].above) &&
		    derive(line, count * (*ratios[i].unit == '%' ? 100 : 1),
		           find_partner(line, ratios[i].below), ratios[i].unit))
			return;
	if (event->unit)
		return;
	line->by_cpu_time = true;
	if (is_generic(event, (struct generic){ HARDWARE(CPU_CYCLES) })) {
		derive(line, count, cpu_nsec, "GHz");
		return;
	}
	for (; step + 1 < ARRAY_SIZE(rates) && count >= cpu_nsec / 1e6; step++)
		count /= 1000;
	derive(line, count, cpu_nsec / 1e9, rates[step]);
}

bool stat_event_is_time(const struct event_spec *event)
{
	return duration_is_unit(event->unit);
}

double stat_line_scale(const struct stat_line *line)
{
	return line->scaled ? line->event->scale * (stat_event_is_time(line->event) ? 1000 : 1) : 1;
}

static void describe_event(struct stat_line *line)
{
	const struct event_spec *event = line->event;
	const struct stat_row *row = line->row;
	uint64_t wall = (uint64_t)(row->duration_usec.mean * NSEC_PER_USEC);
	uint64_t present = stat_cell_count(&row->cells[row->set->n_events]);

	line->scaled = event->scale != 1 && event->kind != EVENT_WALL_TIME;
	line->count = stat_cell_count(line->cell);
	line->amount = line->cell->spread.mean * stat_line_scale(line);
	line->unit = stat_event_is_time(event) ? "msec" : event->unit ?: "";
	if (event->kind == EVENT_WALL_TIME) {
		line->unit = "ns";
		present = line->count;
	} else if (event->kind == EVENT_UNCORE) {
		present = wall;
	}
	if (line->missing)
		return;
	line->run_nsec =
	        line->coverage < 1 ? (uint64_t)((double)present * line->coverage) : present;
	derive_figure(line, (double)wall, (double)present);
}

struct stat_line stat_line_get(const struct stat_row *row, size_t index)
{
	const struct set_config *config = row->set->config;
	const struct stat_cell *cell = &row->cells[index];
	bool unsupported = cell->reason == REASON_UNSUPPORTED;
	struct stat_line line = {
		.row = row,
		.cell = cell,
		.scaled = true,
		.amount = cell->spread.mean,
		.unit = "",
		.coverage =
		        cell->estimated ? fmin(cell->coverage / (double)row->n_runs, 0.999999) : 1,
	};

	line.percent = cell->estimated || cell->incomplete ? fmin(100 * line.coverage, 99.99) : 100;
	if (cell->spread.count == 0) {
		line.missing = unsupported ? "<not supported>" : "<not counted>";
		line.percent = unsupported ? 100 : 0;
	}
	if (index >= config->events.count) {
		const struct metric_config *metric = &config->metrics[index - config->events.count];

		line.name = metric->name;
		line.seconds_per_amount =
		        duration_is_unit(set_config_unit_of(config, metric->expr));
		return line;
	}
	line.name = row->set->names.words[index];
	line.event = &config->events.events[index];
	describe_event(&line);
	return line;
}

const char *stat_row_cgroup(const struct stat_row *row)
{
	const struct stat_set *set = row->set;

	if (set->patterns.count == 0)
		return "";
	if (set->config->by == BY_CGROUP)
		return reading_key(row->key);
	return reading_key(row->cgroup ?: set->patterns.words[0]);
}
