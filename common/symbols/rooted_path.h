/* Opens files as a process with another root folder sees them. */
#pragma once

/* Follows symbolic links without leaving the root, and opens nothing but a regular file, so it never waits on a FIFO
 * or wakes a device. Returns -1, or a descriptor and the absolute path within the root, which the caller frees. */
int rooted_open(int root_fd, const char *path, char **real_path);
