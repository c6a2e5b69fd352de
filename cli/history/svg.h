/* The few SVG elements that a plot is made of. `style` is a run of attributes, never user text. */
#pragma once

#include "base/buffer.h"

/* Any text, cut to `limit` characters with its middle left out. */
void svg_text(struct buffer *svg, double x, double y, const char *style, size_t limit,
              const char *text);

/* Likewise from a buffer, which is emptied. */
void svg_sentence(struct buffer *svg, double x, double y, const char *style, size_t limit,
                  struct buffer *text);

void svg_line(struct buffer *svg, double x1, double y1, double x2, double y2, const char *style);
void svg_rect(struct buffer *svg, double x, double y, double width, double height,
              const char *style);
