#include "finding.h"

#include <stdarg.h>
#include <string.h>

struct finding finding_make(enum verdict verdict, const char *fix, const char *format, ...)
{
	struct finding finding = { .verdict = verdict };
	va_list arguments;

	snprintf(finding.fix, sizeof(finding.fix), "%s", fix ?: "");
	va_start(arguments, format);
	vsnprintf(finding.detail, sizeof(finding.detail), format, arguments);
	va_end(arguments);
	return finding;
}

struct finding finding_from_message(const char *message)
{
	const char *end = strchrnul(message, ';');

	return finding_make(VERDICT_LIMITED, end + strspn(end, "; "), "%.*s", (int)(end - message),
	                    message);
}
