/* Paths and whole reads and writes. Failures leave their cause in errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "common/base/buffer.h"

static inline bool stat_is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool write_all(int fd, const void *bytes, size_t length);

/* An early end of file is EPIPE. */
bool read_all(int fd, void *bytes, size_t length);

/* Appends the file, and a NUL outside `length`. A file longer than the limit is EFBIG. */
bool read_file(const char *path, size_t limit_bytes, struct buffer *contents);

/* The writer of a recording holds a lock on it, which ends when the file is closed or the writer dies. Asking needs
 * only a descriptor for reading, and takes no lock. */
void mark_as_being_written(int fd);
bool is_being_written(int fd);

/* Makes the folders above `path`. */
bool make_parent_folders(const char *path);

/* The part after the last slash; borrowed from `path`. */
const char *path_base_name(const char *path);

/* "/a/b/../c" as "/a/c", going by the text alone. The caller frees it. NULL if the path has no such detour. */
char *path_without_detours(const char *path);

/* NAME.children for NAME.zst. The caller frees it. */
char *path_of_children(const char *recording_path);

/* Where one of our helpers (the library, the collector) is, relative to the running command. The caller frees it. */
char *private_file_path(const char *name);
