#include "config/scalar.h"

#include <arpa/inet.h>
#include <inttypes.h>

#include "base/buffer.h"
#include "base/duration.h"
#include "base/number.h"
#include "base/suggest.h"
#include "config/expr_parser.h"

int scalar_parse_bool(const char *key, const char *text, bool *ret, struct error *error)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off",
		                             "on", "0",   "1",     "n",    "y" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strcasecmp(text, words[i]) == 0) {
			*ret = i % 2;
			return 0;
		}
	return error_set(error, -EINVAL, "%s cannot be \"%.64s\"; use yes or no", key, text);
}

int scalar_parse_choice(const char *key, const char *text, const char *const *words, size_t n_words,
                        struct error *error)
{
	struct suggestion suggestion = { .word = text };

	for (size_t i = 0; i < n_words; i++) {
		if (strcasecmp(text, words[i]) == 0)
			return (int)i;
		suggestion_offer(&suggestion, words[i]);
	}
	error_format(error, "%s cannot be \"%.64s\"%s", key, text,
	             suggestion.hint[0] ? suggestion.hint : "; use one of ");
	for (size_t i = 0; !suggestion.hint[0] && i < n_words; i++)
		error_format(error, "%s%s%s", error->message, i ? ", " : "", words[i]);
	return -EINVAL;
}

int scalar_parse_count(const char *key, const char *text, uint64_t min, uint64_t max, uint64_t *ret,
                       struct error *error)
{
	uint64_t count;

	if (number_parse(text, 10, &count) < 0 || count < min || count > max)
		return error_set(error, -EINVAL,
		                 "%s cannot be \"%.64s\"; use a whole number from %" PRIu64
		                 " to %" PRIu64 ", in digits alone",
		                 key, text, min, max);
	*ret = count;
	return 0;
}

int scalar_parse_duration(const char *key, const char *text, uint64_t min, uint64_t max,
                          uint64_t *ret_usec, struct error *error)
{
	uint64_t usec;
	int r = duration_parse(text, &usec, error);

	if (r < 0)
		return r;
	if (usec < min || usec > max)
		return error_set(error, -ERANGE, "%s = %.64s is too %s; use %s to %s", key, text,
		                 usec < min ? "short" : "long", duration_format(min).text,
		                 duration_format(max).text);
	*ret_usec = usec;
	return 0;
}

/* The bytes in a unit, or 0. As in systemd, K is 1024 however it is spelled. */
static uint64_t size_unit(const char *unit)
{
	static const char *const names[][3] = { { "", "B", "bytes" },
		                                { "K", "KB", "KiB" },
		                                { "M", "MB", "MiB" },
		                                { "G", "GB", "GiB" } };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		for (size_t j = 0; j < ARRAY_SIZE(names[i]); j++)
			if (strcasecmp(unit, names[i][j]) == 0)
				return UINT64_C(1) << (10 * i);
	return 0;
}

int scalar_parse_size(const char *key, const char *text, uint64_t min, uint64_t max,
                      uint64_t *ret_bytes, struct error *error)
{
	double bytes = 0;
	const char *end = expr_scan_number(text, &bytes);
	uint64_t unit = end ? size_unit(end + strspn(end, " \t")) : 0;

	if (unit == 0)
		return error_set(error, -EINVAL,
		                 "\"%.64s\" is not a size; write it like 65536, 512K or 1.5M",
		                 text);
	bytes *= (double)unit;
	if (bytes < (double)min || bytes > (double)max)
		return error_set(
		        error, -ERANGE, "%s = %.64s is too %s; use %" PRIu64 "K to %" PRIu64 "G",
		        key, text, bytes < (double)min ? "small" : "large", min >> 10, max >> 30);
	*ret_bytes = (uint64_t)bytes;
	return 0;
}

int scalar_parse_address(const char *text, char **ret, struct error *error)
{
	const char *colon = strrchr(text, ':'), *port_text = colon ? colon + 1 : text;
	size_t length = colon ? (size_t)(colon - text) : 0;
	bool six = length > 2 && text[0] == '[' && text[length - 1] == ']';
	int family = six ? AF_INET6 : AF_INET;
	struct buffer address = { 0 };
	char host[64], *result;
	struct in6_addr binary;
	uint64_t port;

	if (number_parse(port_text, 10, &port) < 0 || port == 0 || port > UINT16_MAX)
		return error_set(error, -EINVAL,
		                 "\"%.64s\" does not end in a port from 1 to 65535; write it like "
		                 "9464, 127.0.0.1:9464 or [::1]:9464",
		                 text);
	snprintf(host, sizeof(host), "%.*s", (int)length - 2 * six, text + six);
	/*
	 * There is no authentication, so every interface is served only when that is spelled out.
	 */
	if (!six && (length == 0 || strcasecmp(host, "localhost") == 0))
		snprintf(host, sizeof(host), "127.0.0.1");
	if (inet_pton(family, host, &binary) != 1)
		return error_set(error, -EINVAL,
		                 "\"%s\" is not a numeric address; write it like localhost:%" PRIu64
		                 ", 0.0.0.0:%" PRIu64 " or [::1]:%" PRIu64,
		                 host, port, port, port);
	inet_ntop(family, &binary, host, sizeof(host));
	buffer_printf(&address, "%s%s%s:%" PRIu64, six ? "[" : "", host, six ? "]" : "", port);
	result = buffer_take_string(&address);
	if (!result)
		return error_no_memory(error);
	*ret = result;
	return 0;
}

int scalar_check_name(const char *what, const char *name, struct error *error)
{
	if (!*name)
		return error_set(error, -EINVAL, "the %s has no name; give it one", what);
	if (strlen(name) > NAME_LIMIT)
		return error_set(error, -EINVAL,
		                 "the %s name \"%.32s...\" is longer than %d bytes; shorten it",
		                 what, name, NAME_LIMIT);
	if (strpbrk(name, " \t"))
		return error_set(error, -EINVAL,
		                 "the %s name \"%s\" has a space; use \"-\" or \"_\" instead", what,
		                 name);
	if (*name == '-')
		return error_set(error, -EINVAL,
		                 "the %s name \"%s\" starts with \"-\"; start it with a letter",
		                 what, name);
	return 0;
}
