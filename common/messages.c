#include "common/messages.h"

#include "common/cleanup.h"
#include "common/escape.h"
#include "common/memory.h"

void say_as(const char *command, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	AUTO_FREE char *text = must_vformat(format, args);
	va_end(args);
	AUTO_FREE char *safe = escape_for_terminal(text);
	fprintf(stderr, "%s: %s\n", command, safe);
}
