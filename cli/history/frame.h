/* What the panels of a plot share: their place on the page, their inks and the time axis. */
#pragma once

#include "history/svg.h"
#include "view/timeline.h"

#define WIDTH 1040
#define MARGIN 16
#define LEFT 76
#define PLOT_WIDTH 680
#define LEGEND_LEFT (LEFT + PLOT_WIDTH + 18)

#define FAINT "fill=\"#59636e\""
#define GRID "stroke=\"#e4e7eb\""
#define AXIS "stroke=\"#8c959f\""
#define GAP_FILL "class=\"gap\" fill=\"#dfe3e8\""
#define ESTIMATE_FILL "class=\"estimate\" fill=\"#fdf1c7\""

/* Grid lines from `top` to `bottom`, and the labels in the 40 pixels below. */
void frame_draw_time_axis(struct buffer *svg, const struct timeline *timeline, double top,
                          double bottom);
