/* What the hook on syscall() needs of the hooks on exec. */
#pragma once

/* Makes SYS_execve or SYS_execveat, and returns as libc's syscall() does. The first takes no folder and no flags. */
long exec_by_number(long number, int folder_fd, const char *path, char *const *arguments, char *const *environment,
		    int flags);
