#include "output/human.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/number.h"

struct human human_printf(const char *format, ...)
{
	struct human result;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

struct human human_count(uint64_t count)
{
	char digits[NUMBER_MAX_DIGITS];
	size_t length = (size_t)(number_write(digits, count) - digits);
	struct human result = { 0 };
	char *out = result.text;

	for (size_t i = 0; i < length; i++) {
		if (i > 0 && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return result;
}

struct human human_number(double value)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	double scaled = value;

	if (value == 0)
		return human_printf("0");
	if (fabs(value) < 1e-4)
		return human_printf("%.1e", value);
	if (fabs(value) < 1e-2)
		return human_printf("%.2g", value);
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		/* From 999.5 up, three digits would round to 1e+03. */
		if (fabs(scaled) < 999.5)
			return human_printf("%.3g%s", scaled, prefixes[i]);
		scaled /= 1000;
	}
	return human_printf("%.0e", value);
}

struct human human_bytes(uint64_t bytes)
{
	const char *prefix = "KMGTPE";
	double scaled = (double)bytes / 1024;

	if (bytes < 1024)
		return human_printf("%" PRIu64 " B", bytes);
	for (; scaled >= 1023.95; prefix++)
		scaled /= 1024;
	return human_printf("%.1f %ciB", scaled, *prefix);
}

struct human human_duration(uint64_t usec)
{
	uint64_t unit = usec >= USEC_PER_DAY    ? USEC_PER_HOUR
	                : usec >= USEC_PER_HOUR ? USEC_PER_MINUTE
	                                        : USEC_PER_SEC;

	if (usec > 0 && usec < USEC_PER_MSEC)
		return human_printf("%" PRIu64 "us", usec);
	if (usec > 0 && usec < 999500)
		return human_printf("%.3gms", (double)usec / USEC_PER_MSEC);
	if (usec < 59950 * USEC_PER_MSEC)
		return human_printf("%.3gs", (double)usec / USEC_PER_SEC);
	return human_printf("%s",
	                    duration_format((usec / unit + (usec % unit >= unit / 2)) * unit).text);
}

struct human human_seconds(double seconds)
{
	if (seconds >= 999.5 && seconds < 1e18)
		return human_printf("%ss", human_count((uint64_t)round(seconds)).text);
	return human_printf("%s", duration_format_rounded(seconds).text);
}

static struct tm local_time(uint64_t usec)
{
	time_t seconds = (time_t)(usec / USEC_PER_SEC);
	struct tm local = { 0 };

	localtime_r(&seconds, &local);
	return local;
}

struct human human_time(uint64_t usec, bool precise)
{
	struct tm local = local_time(usec);
	struct human result =
	        human_printf("%02d:%02d:%02d", local.tm_hour, local.tm_min, local.tm_sec);

	if (!precise)
		return result;
	return human_printf("%s.%03" PRIu64, result.text, usec % USEC_PER_SEC / USEC_PER_MSEC);
}

struct human human_date(uint64_t usec)
{
	struct tm local = local_time(usec);
	struct human result = { 0 };

	strftime(result.text, sizeof(result.text), "%F %T %Z", &local);
	return result;
}

struct human human_day_time(uint64_t usec)
{
	return human_printf("%.11s", human_date(usec).text + strlen("YYYY-"));
}
