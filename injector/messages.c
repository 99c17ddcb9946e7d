#include "injector/messages.h"

#include <limits.h>
#include <stdarg.h>

#include "common/cleanup.h"
#include "common/escape.h"

void say(const char *format, ...)
{
	char text[2 * PATH_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	AUTO_FREE char *safe = escape_for_terminal(text);
	fprintf(stderr, "heaptrack: %s\n", safe);
}
