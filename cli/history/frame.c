#include "history/frame.h"

#include <sys/param.h>

#include "base/clock.h"
#include "zone.h"

/* In pixels, so that their labels stay apart. */
#define MARK_DISTANCE_MIN 76

static uint64_t choose_time_step(uint64_t length)
{
	static const unsigned msec[] = { 1,       2,       5,       10,       20,
		                         50,      100,     200,     500,      1000,
		                         2000,    5000,    10000,   15000,    30000,
		                         60000,   120000,  300000,  600000,   900000,
		                         1800000, 3600000, 7200000, 21600000, 43200000 };
	uint64_t least = length / 7;

	for (size_t i = 0; i < ARRAY_SIZE(msec); i++)
		if (msec[i] * USEC_PER_MSEC >= least)
			return msec[i] * USEC_PER_MSEC;
	return roundup(least, USEC_PER_DAY);
}

/* The first round time of the local day from `usec` on. */
static uint64_t next_mark(uint64_t usec, uint64_t step)
{
	long offset = zone_offset(usec);
	uint64_t zone = (uint64_t)(offset + SEC_PER_DAY) * USEC_PER_SEC;
	uint64_t at = roundup(usec + zone, step) - zone;
	/* Daylight saving may begin or end on the way there. */
	uint64_t moved = at + (uint64_t)(offset - zone_offset(at)) * USEC_PER_SEC;

	return step > USEC_PER_HOUR && moved >= usec ? moved : at;
}

static struct human name_zones(const struct timeline *timeline)
{
	struct human start = human_date(stretch_start_time(timeline->axis.stretches));
	struct human end = human_date(timeline->end_time_usec);
	const char *first = strrchr(start.text, ' ') ?: " ", *last = strrchr(end.text, ' ') ?: " ";

	if (strcmp(first, last) == 0)
		return human_printf("time (%s)", first + 1);
	return human_printf("time (%s, then%s)", first + 1, last);
}

void frame_draw_time_axis(struct buffer *svg, const struct timeline *timeline, double top,
                          double bottom)
{
	uint64_t length = MAX(timeline->end, 1), step = choose_time_step(length);
	double free_x = 0;

	/* Each stretch has its own clock, which also serves for the gap before it. */
	for (size_t i = 0; i < timeline->axis.n_stretches; i++) {
		const struct stretch *stretch = &timeline->axis.stretches[i];
		uint64_t start = stretch_time_at(stretch, i > 0 ? stretch[-1].end : 0);

		for (uint64_t at = next_mark(start, step); at <= stretch->end_time_usec;
		     at = next_mark(at + 1, step)) {
			uint64_t place = stretch->end - (stretch->end_time_usec - at);
			double x = LEFT + PLOT_WIDTH * (double)place / (double)length;
			struct human label = length > TIMELINE_DATED_USEC
			                             ? human_day_time(at)
			                             : human_time(at, step < USEC_PER_SEC);

			if (x < free_x)
				continue;
			free_x = x + MARK_DISTANCE_MIN;
			svg_line(svg, x, top, x, bottom, GRID);
			svg_line(svg, x, bottom, x, bottom + 4, AXIS);
			svg_text(svg, x, bottom + 17, "text-anchor=\"middle\" " FAINT, SIZE_MAX,
			         label.text);
		}
	}
	svg_text(svg, LEFT + PLOT_WIDTH / 2.0, bottom + 34, "text-anchor=\"middle\" " FAINT,
	         SIZE_MAX, name_zones(timeline).text);
}
