#include "base/text.h"

#include <errno.h>

size_t text_decode(const char *string, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)string;
	uint32_t value = bytes[0];
	size_t length = 1;

	if (value >= 0x80) {
		if (value < 0xc0 || value >= 0xf8)
			return 0;
		length = 2 + (value >= 0xe0) + (value >= 0xf0);
		value &= 0x7fU >> length;
		for (size_t i = 1; i < length; i++) {
			if ((bytes[i] & 0xc0) != 0x80)
				return 0;
			value = value << 6 | (bytes[i] & 0x3f);
		}
		if (value < smallest[length] || value > 0x10ffff ||
		    (value >= 0xd800 && value < 0xe000))
			return 0;
	}
	if (code)
		*code = value;
	return length;
}

bool text_is_valid(const char *string)
{
	for (size_t length = 0; *string; string += length) {
		length = text_decode(string, NULL);
		if (length == 0)
			return false;
	}
	return true;
}

static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static void add_escaped(struct buffer *out, const char *string, bool controls)
{
	while (*string) {
		uint32_t code;
		size_t length = text_decode(string, &code);

		if (length == 0 || (controls && is_control(code))) {
			buffer_printf(out, "\\x%02x", (unsigned char)*string++);
			continue;
		}
		buffer_add(out, string, length);
		string += length;
	}
}

void text_add_printable(struct buffer *out, const char *string)
{
	add_escaped(out, string, true);
}

bool text_has_wildcard(const char *string)
{
	return strpbrk(string, "*?[");
}

/* A class of one character is the only way that globs have to quote it. */
void text_add_as_glob(struct buffer *out, const char *string)
{
	for (; *string; string++)
		buffer_printf(out, strchr("*?[", *string) ? "[%c]" : "%c", *string);
}

char *text_dup_valid(const char *string)
{
	struct buffer copy = { 0 };

	add_escaped(&copy, string, false);
	return buffer_take_string(&copy);
}

int text_try_replace(char **field, const char *string)
{
	char *valid;

	if (string && *field ? strcmp(*field, string) == 0 : string == *field)
		return 0;
	valid = string ? text_dup_valid(string) : NULL;
	if (string && !valid)
		return -ENOMEM;
	if (valid && *field && strcmp(*field, valid) == 0) {
		free(valid);
		return 0;
	}
	free(TAKE(*field, valid));
	return 1;
}
