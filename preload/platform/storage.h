/* Tells a thread from a bare task: one whose thread pointer does not lead to the C library's thread-local storage,
 * because the program has set it with clone() or arch_prctl(). Such a task may call the functions that are no more than
 * a system call. So their hooks ask here before they touch a thread-local variable, errno included. */
#pragma once

#include <stdbool.h>

/* From a thread, when the library is first used. */
void storage_prepare(void);

/* It is safe in any task, and makes system calls only for a thread pointer that it does not remember. */
bool storage_is_usable(void);
