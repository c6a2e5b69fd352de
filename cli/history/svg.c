#include "history/svg.h"

#include "base/text.h"

static void add_content(struct buffer *svg, const char *text, size_t limit)
{
	size_t count = 0, head = limit / 3, length;

	for (const char *p = text; *p; p += text_decode(p, NULL))
		count++;
	for (size_t i = 0; *text; i++, text += length) {
		length = text_decode(text, NULL);
		if (count > limit && i >= head && i <= head + count - limit)
			buffer_add_string(svg, i == head ? "…" : "");
		else if (strchr("<>&", *text))
			buffer_printf(svg, "&#%d;", *text);
		else
			buffer_add(svg, text, length);
	}
}

void svg_text(struct buffer *svg, double x, double y, const char *style, size_t limit,
              const char *text)
{
	AUTO_CLEAR(buffer) printable = { 0 };

	text_add_printable(&printable, text);
	svg->failed |= !buffer_string(&printable);
	buffer_printf(svg, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, style);
	add_content(svg, buffer_string(&printable) ?: "", limit);
	buffer_add_string(svg, "</text>\n");
}

void svg_sentence(struct buffer *svg, double x, double y, const char *style, size_t limit,
                  struct buffer *text)
{
	svg->failed |= !buffer_string(text);
	svg_text(svg, x, y, style, limit, buffer_string(text) ?: "");
	buffer_reset(text);
}

void svg_line(struct buffer *svg, double x1, double y1, double x2, double y2, const char *style)
{
	buffer_printf(svg, "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\" %s/>\n", x1, y1,
	              x2, y2, style);
}

void svg_rect(struct buffer *svg, double x, double y, double width, double height,
              const char *style)
{
	buffer_printf(svg, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" %s/>\n", x,
	              y, width, height, style);
}
