#include "base/number.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

int number_parse(const char *text, int base, uint64_t *ret)
{
	uint64_t value;
	char *end;

	/* strtoull() would take a sign or leading space, and read 010 as octal. */
	if (!isxdigit((unsigned char)*text))
		return -EINVAL;
	if (base == 0)
		base = strncasecmp(text, "0x", 2) == 0 ? 16 : 10;
	errno = 0;
	value = strtoull(text, &end, base);
	if (*end)
		return -EINVAL;
	if (errno)
		return -ERANGE;
	*ret = value;
	return 0;
}
