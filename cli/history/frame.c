#include "history/frame.h"

#include <sys/param.h>

#include "base/clock.h"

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

void frame_draw_time_axis(struct buffer *svg, const struct timeline *timeline, double top,
                          double bottom)
{
	uint64_t length = MAX(timeline->end, 1), step = choose_time_step(length);
	uint64_t start = timeline->end_time_usec - MIN(length, timeline->end_time_usec);
	time_t seconds = (time_t)(timeline->end_time_usec / USEC_PER_SEC);
	struct tm local = { 0 };
	uint64_t zone;

	/* Marks fall on round times of the local day. */
	localtime_r(&seconds, &local);
	zone = (uint64_t)(local.tm_gmtoff + 24L * 60 * 60) * USEC_PER_SEC;
	for (uint64_t at = roundup(start + zone, step) - zone; at - start <= length; at += step) {
		double x = LEFT + PLOT_WIDTH * (double)(at - start) / (double)length;
		struct human label = human_time(at, step < USEC_PER_SEC);

		if (length >= USEC_PER_DAY)
			label = human_printf("%.11s", human_date(at).text + strlen("YYYY-"));
		svg_line(svg, x, top, x, bottom, GRID);
		svg_line(svg, x, bottom, x, bottom + 4, AXIS);
		svg_text(svg, x, bottom + 17, "text-anchor=\"middle\" " FAINT, SIZE_MAX,
		         label.text);
	}
	svg_text(svg, LEFT + PLOT_WIDTH / 2.0, bottom + 34, "text-anchor=\"middle\" " FAINT,
	         SIZE_MAX, human_printf("time (%s)", local.tm_zone ?: "local").text);
}
