/* Programs probe for a system call with bad pointers, and expect EFAULT. So a hook asks the kernel before it reads. */
#pragma once

#include <stdbool.h>

/* False only if reading would fault. NULL counts as readable. A list of texts ends with NULL. */
bool arguments_are_readable(const char *path, char *const *arguments, char *const *environment);
