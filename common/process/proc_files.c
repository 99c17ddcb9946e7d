#include "common/process/proc_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"

enum { PROC_FILE_LIMIT_BYTES = 1 << 20, STAT_NAME_FIELD = 2 };

struct proc_path proc_path(pid_t pid, const char *name)
{
	struct proc_path path;
	snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
	return path;
}

bool proc_read(pid_t pid, const char *name, struct buffer *contents)
{
	return read_file(proc_path(pid, name).text, PROC_FILE_LIMIT_BYTES, contents);
}

const char *proc_stat_field(const struct buffer *stat, enum proc_stat_field field)
{
	/* The name may hold anything, spaces and brackets too. */
	const char *space = strrchr(stat->bytes, ')');
	for (unsigned i = STAT_NAME_FIELD; space && i < field; i++)
		space = strchr(space + 1, ' ');
	return space ? space + 1 : "";
}

uint64_t proc_size_bytes(const struct buffer *contents, const char *key, uint64_t if_absent)
{
	for (const char *found = contents->bytes; (found = strstr(found, key)); found++)
		if (found == contents->bytes || found[-1] == '\n')
			return strtoull(found + strlen(key), NULL, 10) * 1024;
	return if_absent;
}
