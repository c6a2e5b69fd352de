#include "base/error.h"

#include <stdarg.h>

void error_format(struct error *error, const char *format, ...)
{
	struct error formatted;
	va_list arguments;

	if (!error)
		return;
	va_start(arguments, format);
	vsnprintf(formatted.message, sizeof(formatted.message), format, arguments);
	va_end(arguments);
	*error = formatted;
}
