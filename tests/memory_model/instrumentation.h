/* Comes before each file that is checked, and leads its system calls and its copying to the model. */
#pragma once

#include <string.h>

#include "preload/platform/platform.h"

long model_syscall(long number, long a, long b, long c, long d, long e, long f);
void *model_memmove(void *to, const void *from, size_t bytes);
void *model_memset(void *to, int value, size_t bytes);

#ifdef MODEL_CHECKS_THIS_FILE
#define machine_syscall model_syscall
#define memcpy model_memmove
#define memmove model_memmove
#define memset model_memset
#endif
