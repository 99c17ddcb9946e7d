#include "common/format/command_line.h"

#include <stdio.h>

#include "common/base/macros.h"

void program_of_command(const struct buffer *command, char program[PROGRAM_NAME_BYTES])
{
	size_t start = 0, end = 0;
	for (; end < command->length && command->bytes[end] != ' '; end++)
		start = command->bytes[end] == '/' ? end + 1 : start;
	end -= end > start && command->bytes[end - 1] == ':';
	size_t length = MIN(end - start, (size_t)PROGRAM_NAME_BYTES - 1);
	snprintf(program, PROGRAM_NAME_BYTES, "%.*s", length ? (int)length : 1, length ? command->bytes + start : "?");
}
