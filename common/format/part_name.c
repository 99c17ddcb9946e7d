#include "common/format/part_name.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/base/cleanup.h"
#include "common/base/memory.h"

#define TIME_FORMAT "%Y%m%dT%H%M%S"

char *part_name_format(const struct part_name *name)
{
	char time[32] = "";
	struct tm fields;
	if (gmtime_r(&(time_t){ (time_t)(name->start_unix_ms / 1000) }, &fields))
		strftime(time, sizeof time, TIME_FORMAT, &fields);
	return must_format("%s.%03" PRIu64 "Z.%s.%" PRIu64 ".%012" PRIx64 "-%" PRIu64 "-%" PRIu64 ".zst", time,
			   name->start_unix_ms % 1000, name->program, name->pid, name->run_id, name->recording,
			   name->part);
}

/* Reads a number, and moves past it and the character after it. */
static uint64_t take_number(const char **pos, int base)
{
	char *end;
	uint64_t value = strtoull(*pos, &end, base);
	*pos = end + (*end != '\0');
	return value;
}

bool part_name_parse(const char *text, struct part_name *name)
{
	*name = (struct part_name){ 0 };
	struct tm fields = { 0 };
	const char *program = strptime(text, TIME_FORMAT ".", &fields);
	if (!program)
		return false;
	name->start_unix_ms = (uint64_t)timegm(&fields) * 1000 + take_number(&program, 10);
	if (*program++ != '.')
		return false;
	/* A program's name may have dots, so its end is found from the right. */
	const char *pos = program + strlen(program);
	for (int dots = 0; dots < 3; dots++)
		if (!(pos = memrchr(program, '.', pos - program)))
			return false;
	if ((size_t)(pos - program) >= sizeof name->program)
		return false;
	memcpy(name->program, program, pos++ - program);
	name->pid = take_number(&pos, 10);
	name->run_id = take_number(&pos, 16);
	name->recording = take_number(&pos, 10);
	name->part = take_number(&pos, 10);
	AUTO_FREE char *canonical = part_name_format(name);
	return strcmp(canonical, text) == 0;
}
