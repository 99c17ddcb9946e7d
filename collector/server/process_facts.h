/* What /proc tells about a process. Ids that are passed in are as /proc numbers them. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/buffer.h"

/* The program's name, without anything that would be unsafe in a file's name. */
void process_program_name(pid_t pid, char *name, size_t size);

/* The arguments, with spaces between them. */
void process_command_line(pid_t pid, struct buffer *line);

/* As our own pid namespace numbers it. */
pid_t process_parent(pid_t pid);

/* Whether it was forked and has run no program since, so that it has blocks that only its parent's recording knows.
 * Also true if that cannot be told. */
bool process_is_plain_fork(pid_t pid);
