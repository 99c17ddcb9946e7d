/* Makes the program call the hooks that the loader does not bind by name, and after an attach all of them. */
#pragma once

#include "preload/platform/image.h"

/* Makes one module call another function in place of one that it imports. */
void redirect_import(const struct image *image, const char *name, const void *function);

/* Sends calls of the real functions to their hooks, in the modules of today and of the future, for good. Call after
 * hooks_resolve(), under the same condition. */
void redirect_to_hooks(void);
