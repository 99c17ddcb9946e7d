#include "common/base/messages.h"

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/memory.h"

void say_as(const char *command, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	AUTO_FREE char *safe = escape_for_terminal(text);
	fprintf(stderr, "%s: %s\n", command, safe);
}
