/* Closes all descriptors from a number on. glibc has that only from 2.34, and then uses close_range, for which a
 * seccomp filter that is older than Linux 5.9 may kill. For a process with one thread. */
#pragma once

#include <spawn.h>

void descriptors_close_from(int first);

/* The same for a process that posix_spawn is about to start. */
void descriptors_close_in_child(posix_spawn_file_actions_t *actions, int first);
