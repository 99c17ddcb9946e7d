/* Reading the memory of another process. It takes the same permission as ptrace. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Returns a descriptor for the caller to close, or -1 with the cause in errno. `flags` is O_RDONLY or O_RDWR. */
int process_memory_open(pid_t pid, int flags);

/* Returns how many bytes could be read: it stops at the first page that is not mapped. */
size_t process_memory_read(int memory_fd, uint64_t address, void *bytes, size_t length);
