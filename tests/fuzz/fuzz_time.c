/* Times as people type them. The pieces of an input are the values of --since and --until. */
#include <time.h>

#include "fuzz.h"
#include "when.h"

/* It needs no zone database, and has daylight saving. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
/* In the hour that the end of daylight saving repeats. */
#define NOW_USEC UINT64_C(1792888200000000)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot input = { (const char *)data, size };
	AUTO_FREE char *since = fuzz_take_text(&input);
	AUTO_FREE char *until = fuzz_take_text(&input);
	const struct present now = { NOW_USEC, size % 2 };
	struct error error = { "" };
	struct when first, last;

	setenv("TZ", ZONE, true);
	tzset();
	if (when_parse(since, now, &first, &error) == 0)
		require(first.usec > 0 && first.usec < INT64_MAX);
	else
		require(error.message[0]);
	error.message[0] = '\0';
	if (when_parse_range(since, until, now, &first, &last, &error) == 0)
		require(first.usec > 0 && first.usec <= last.usec && last.usec < INT64_MAX);
	else
		require(error.message[0]);
	require(strcmp(getenv("TZ") ?: "", ZONE) == 0);
	return 0;
}
