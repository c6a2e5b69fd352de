/* Whole numbers from text, and to it. */
#pragma once

#include <stdint.h>

/* The whole of text, in base 10, 16, or 0 for "decimal, or hex after 0x". -EINVAL or -ERANGE. */
int number_parse(const char *text, int base, uint64_t *ret);

#define NUMBER_MAX_DIGITS 20

/* Writes the decimal digits and returns their end. Samples hold thousands: printf is too slow. */
static inline char *number_write(char *out, uint64_t value)
{
	char *end = out + 1;

	for (uint64_t rest = value; rest >= 10; rest /= 10)
		end++;
	for (char *p = end; p > out; value /= 10)
		*--p = (char)('0' + value % 10);
	return end;
}
