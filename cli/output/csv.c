#include "output/csv.h"

#include <errno.h>
#include <stdarg.h>

#include "base/text.h"

static void begin_field(struct csv *csv)
{
	if (csv->in_record)
		fputc(',', csv->out);
	csv->in_record = true;
}

static void add_escaped(struct buffer *out, const char *text)
{
	if (*text && strchr("=+-@\r", *text))
		buffer_printf(out, "\\x%02x", *text++);
	while (*text) {
		size_t length = strcspn(text, "\"\r\n");
		AUTO_FREE char *run = strndup(text, length);

		out->failed |= !run;
		text_add_printable(out, run ?: "");
		text += length;
		/* Alone, a carriage return is no line break, and lets a name overwrite its line. */
		if (*text == '\r' && text[1] != '\n')
			buffer_add_string(out, "\\x0d");
		else if (*text == '"')
			buffer_add_string(out, "\"\"");
		else if (*text)
			buffer_add_char(out, *text);
		text += *text != '\0';
	}
}

void csv_text(struct csv *csv, const char *text)
{
	AUTO_CLEAR(buffer) field = { 0 };

	begin_field(csv);
	if (!text)
		return;
	add_escaped(&field, text);
	text = buffer_string(&field);
	if (!text)
		csv->failed = true;
	else if (strpbrk(text, ",\"\r\n"))
		fprintf(csv->out, "\"%s\"", text);
	else
		fputs(text, csv->out);
}

void csv_text_or_integer(struct csv *csv, const char *text)
{
	if (text && text[0] == '-' && text[1] && !text[1 + strspn(text + 1, "0123456789")])
		csv_number(csv, "%s", text);
	else
		csv_text(csv, text);
}

void csv_number(struct csv *csv, const char *format, ...)
{
	va_list arguments;

	begin_field(csv);
	va_start(arguments, format);
	vfprintf(csv->out, format, arguments);
	va_end(arguments);
}

int csv_end(struct csv *csv)
{
	fputs("\r\n", csv->out);
	csv->in_record = false;
	return csv->failed ? -ENOMEM : 0;
}

void csv_header(FILE *out, const char *titles)
{
	fprintf(out, "%s\r\n", titles);
}
