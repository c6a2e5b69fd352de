/* The pane below the grid: the parts and the distribution of one event, in the selected row. */
#pragma once

#include "top/sheet.h"

/* How many of `room` lines it takes: 0 if they are too few, it is hidden or no event has any. */
int detail_height(const struct sheet *sheet, int room);

/* Fills the lines from y up to `end`. 0 or -ENOMEM. */
int detail_draw(const struct sheet *sheet, const struct sheet_line *line, int y, int end);
