#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void set_with_cause(struct error *err, const char *cause, const char *format, va_list args)
{
	vsnprintf(err->text, sizeof err->text, format, args);
	size_t used = strlen(err->text);
	if (cause)
		snprintf(err->text + used, sizeof err->text - used, ": %.*s", (int)(sizeof err->text - used), cause);
}

void error_set(struct error *err, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	set_with_cause(err, NULL, format, args);
	va_end(args);
}

void error_set_errno(struct error *err, const char *format, ...)
{
	int code = errno;
	va_list args;
	va_start(args, format);
	set_with_cause(err, strerror(code), format, args);
	va_end(args);
	errno = code;
}

void error_prefix(struct error *err, const char *format, ...)
{
	struct error cause = *err;
	va_list args;
	va_start(args, format);
	set_with_cause(err, cause.text, format, args);
	va_end(args);
}
