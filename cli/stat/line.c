#include "stat/line.h"

#include <math.h>

#include "base/clock.h"

static bool is_generic(const struct event_spec *event, uint64_t config)
{
	return event->n_parts > 0 && event->parts[0].attr.type == PERF_TYPE_HARDWARE &&
	       (event->parts[0].attr.config & PERF_HW_EVENT_MASK) == config;
}

/* The count of another generic event on the same PMUs and levels, or 0. */
static double find_partner(const struct set_config *config, const struct stat_line *line,
                           uint64_t wanted)
{
	const struct event_part *own = line->event->parts;

	for (size_t i = 0; i < config->events.count; i++) {
		const struct event_spec *other = &config->events.events[i];

		if (is_generic(other, wanted) && !line->row->values[i].reason &&
		    other->n_parts == line->event->n_parts &&
		    strcmp(other->parts->pmu, own->pmu) == 0 &&
		    other->parts->attr.exclude_user == own->attr.exclude_user &&
		    other->parts->attr.exclude_kernel == own->attr.exclude_kernel)
			return (double)line->row->values[i].delta;
	}
	return 0;
}

static void derive(struct stat_line *line, double above, double below, const char *unit)
{
	if (line->derived_unit || below <= 0)
		return;
	line->derived = above / below;
	line->derived_unit = unit;
}

static void derive_rate(struct stat_line *line, double count, double nsec)
{
	static const char *const units[] = { "/sec", "K/sec", "M/sec", "G/sec" };
	double seconds = nsec / 1e9;
	size_t i = 0;

	for (; i + 1 < ARRAY_SIZE(units) && count >= 1000 * seconds; i++)
		count /= 1000;
	derive(line, count, seconds, units[i]);
}

struct stat_line stat_line_get(const struct set_config *config, const struct sample *sample,
                               const struct sample_row *row, size_t event)
{
	const struct event_spec *spec = &config->events.events[event];
	const struct value *value = &row->values[event];
	double count = (double)value->delta, wall = (double)(sample->duration_usec * NSEC_PER_USEC);
	bool seconds = spec->unit && strcmp(spec->unit, "s") == 0;
	uint64_t present = row->values[config->events.count - 1].delta;
	struct stat_line line = {
		.event = spec,
		.row = row,
		.value = value,
		.scaled = spec->scale != 1 && spec->kind != EVENT_WALL_TIME,
		.amount = count * spec->scale * (seconds ? 1000 : 1),
		.unit = seconds ? "msec" : spec->unit ?: "",
		.percent = 100 * (double)value->coverage,
	};

	if (spec->kind == EVENT_WALL_TIME) {
		line.unit = "ns";
		present = value->delta;
	} else if (spec->kind == EVENT_UNCORE) {
		present = (uint64_t)wall;
	}
	if (value->reason) {
		line.missing =
		        value->reason == REASON_UNSUPPORTED ? "<not supported>" : "<not counted>";
		line.percent = value->reason == REASON_UNSUPPORTED ? 100 : 0;
		return line;
	}
	/* An estimate must not round to 100.00. */
	if (value->coverage < 1)
		line.percent = fmin(line.percent, 99.99);
	line.run_nsec =
	        value->coverage < 1 ? (uint64_t)((double)present * value->coverage) : present;

	if (seconds && spec->kind == EVENT_SOFTWARE)
		derive(&line, count, wall, "CPUs utilized");
	if (is_generic(spec, PERF_COUNT_HW_CPU_CYCLES))
		derive(&line, count, (double)present, "GHz");
	if (is_generic(spec, PERF_COUNT_HW_INSTRUCTIONS))
		derive(&line, count, find_partner(config, &line, PERF_COUNT_HW_CPU_CYCLES),
		       "insn per cycle");
	if (is_generic(spec, PERF_COUNT_HW_BRANCH_MISSES))
		derive(&line, 100 * count,
		       find_partner(config, &line, PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
		       "% of all branches");
	if (!spec->unit)
		derive_rate(&line, count, (double)present);
	return line;
}
