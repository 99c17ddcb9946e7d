/* Memory for trampolines, and leave to write to a module's code. Unlike the library's other memory, a forked child
 * keeps all of this. */
#pragma once

#include "common/protocol/entry_plan.h"
#include "preload/platform/image.h"

/* Both give writable memory for system_release(), or NULL. The second is near enough for the plan's trampolines. */
void *code_memory_map(size_t bytes);
void *code_memory_map_near(const struct image *image, const struct plan *plan, bool is_program, size_t bytes);

/* Makes it executable, and no longer writable. */
bool code_memory_seal(void *start, size_t bytes);

/* Whether this process may do that at all. */
bool code_memory_is_possible(void);

/* The pages that have been made writable. Empty when zeroed. */
struct code_protection {
	struct address_range ranges[4];
	size_t count;
	int flags; /* Those that they had. */
};

/* Makes the pages that a plan changes writable. They stay executable, for the other threads. Close them either way. */
bool code_memory_open(const struct image *image, const struct plan *plan, struct code_protection *protection);
void code_memory_close(struct code_protection *protection);
