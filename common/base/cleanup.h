/* Scoped ownership: `AUTO_CLOSE int fd = open(...)` is closed when it leaves scope. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_CLOSE AUTO(cleanup_close)
#define AUTO_FREE AUTO(cleanup_free)
#define AUTO_FCLOSE AUTO(cleanup_fclose)
#define AUTO_CLOSEDIR AUTO(cleanup_closedir)

static inline void cleanup_close(const int *fd)
{
	int saved_errno = errno;
	if (*fd >= 0)
		close(*fd);
	errno = saved_errno;
}

static inline void cleanup_free(void *pointer_variable)
{
	free(*(void **)pointer_variable);
}

static inline void cleanup_fclose(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void cleanup_closedir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

/* Moves a pointer out of an AUTO variable. */
#define TAKE(pointer) \
	({ \
		__auto_type taken_ = (pointer); \
		(pointer) = NULL; \
		taken_; \
	})
