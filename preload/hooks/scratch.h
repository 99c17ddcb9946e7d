/* Room for a hook's large temporary data. The stack may be small, malloc is not ours to call, and the caller may be a
 * child of vfork that never comes back to release anything. */
#pragma once

#include <stddef.h>

/* Lives on the caller's stack. Declare it with SCRATCH(), and it is released with its scope. */
struct scratch {
	struct scratch_mapping *mapping;
	_Alignas(void *) char small[1024];
};

#define SCRATCH(name) \
	__attribute__((cleanup(scratch_release))) struct scratch name; \
	(name).mapping = NULL

/* Once for each scratch. NULL when memory has run out. */
void *scratch_take(struct scratch *scratch, size_t bytes);

void scratch_release(struct scratch *scratch);
