#pragma once

#include <sys/types.h>

/* The id under which /proc shows a process's memory and files: its own, or another thread's once the main thread has
 * exited. */
pid_t process_live_thread(pid_t pid);
