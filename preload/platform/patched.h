/* The modules whose allocators are hooked at their entries. The list only grows, lasts across fork, and can be read
 * from any thread and in a signal handler. */
#pragma once

#include <stdatomic.h>

#include "preload/platform/code_memory.h"

struct patched_module {
	const struct plan *plan;
	uintptr_t bias;
	uint8_t *code;
	struct hook
		*hooks; /* One for each of the plan's entries. Its `real` is NULL if an earlier plan had the entry. */
	struct image image;
	bool is_program;
	struct code_protection protection;
};

enum { MAX_PATCHED_MODULES = 16 };

extern struct patched_module patched_modules[MAX_PATCHED_MODULES] __attribute__((visibility("hidden")));
extern _Atomic size_t patched_count __attribute__((visibility("hidden")));

/* Whether the code at this address is part of the module's allocator. */
bool patched_is_own_code(const struct patched_module *module, uintptr_t address);

/* The same for any allocator that is built into the program. */
bool patched_is_built_in_code(uintptr_t address);

/* Whether a jump has been written within this range. */
bool patched_has_jump_in(uintptr_t start, size_t bytes);

/* For an address in a trampoline or a relay, one in its module with the same unwind rules. Any other is given back. */
uintptr_t patched_origin(uintptr_t address);
