#include "prometheus/exposition.h"

#include <strings.h>

#include "base/number.h"
#include "base/text.h"

void exposition_family(struct buffer *out, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');
	const char *const parts[] = {
		"# HELP ",
		name,
		" ",
		help,
		"\n# TYPE ",
		name,
		suffix && strcmp(suffix, "_total") == 0 ? " counter\n" : " gauge\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		buffer_add_string(out, parts[i]);
}

static void add_quoted(struct buffer *out, const char *text)
{
	buffer_add_char(out, '"');
	while (*text) {
		size_t plain = 0;

		while ((unsigned char)text[plain] < 0x80 && text[plain] && text[plain] != '"' &&
		       text[plain] != '\\' && text[plain] != '\n')
			plain++;
		plain = plain ?: (unsigned char)*text < 0x80 ? 0 : text_decode(text, NULL);
		if (plain > 0)
			buffer_add(out, text, plain);
		else if ((unsigned char)*text >= 0x80)
			buffer_printf(out, "\\\\x%02x", (unsigned char)*text);
		else
			buffer_printf(out, "\\%c", *text == '\n' ? 'n' : *text);
		text += plain ?: 1;
	}
	buffer_add_char(out, '"');
}

void exposition_start(struct buffer *out, const char *name, const char *set)
{
	buffer_add_string(out, name);
	buffer_add_string(out, "{set=");
	add_quoted(out, set);
}

void exposition_label(struct buffer *out, const char *label, const char *text)
{
	buffer_add_char(out, ',');
	buffer_add_string(out, label);
	buffer_add_char(out, '=');
	add_quoted(out, text);
}

void exposition_row_label(struct buffer *out, enum by by, const char *key)
{
	if (by != BY_TOTAL)
		exposition_label(out, by_name(by), key);
}

void exposition_integer(struct buffer *out, uint64_t value)
{
	char text[NUMBER_MAX_DIGITS + 3] = "} ", *end = number_write(text + 2, value);

	*end++ = '\n';
	buffer_add(out, text, (size_t)(end - text));
}

void exposition_real(struct buffer *out, double value, int digits)
{
	if (value >= 0 && value < 1e15 && value == (double)(uint64_t)value)
		exposition_integer(out, (uint64_t)value);
	else
		buffer_printf(out, "} %.*g\n", digits, value);
}

struct base_unit exposition_base_unit(const struct layout_event *event)
{
	/* As the kernel's PMU drivers spell them. */
	static const struct {
		const char *name;
		struct base_unit base;
	} units[] = {
		{ "s", { "seconds", 1 } },       { "ms", { "seconds", 1e-3 } },
		{ "us", { "seconds", 1e-6 } },   { "ns", { "seconds", 1e-9 } },
		{ "Bytes", { "bytes", 1 } },     { "KiB", { "bytes", 1 << 10 } },
		{ "MiB", { "bytes", 1 << 20 } }, { "GiB", { "bytes", 1 << 30 } },
		{ "MB", { "bytes", 1e6 } },      { "Joules", { "joules", 1 } },
		{ "mWatts", { "watts", 1e-3 } },
	};

	for (size_t i = 0; event->unit && i < ARRAY_SIZE(units); i++)
		if (strcasecmp(event->unit, units[i].name) == 0)
			return (struct base_unit){ units[i].base.name,
				                   units[i].base.scale * event->scale };
	return (struct base_unit){ event->unit ?: "", event->scale };
}
