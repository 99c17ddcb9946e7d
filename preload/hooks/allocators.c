/* The entries that shared libraries of jemalloc, tcmalloc and mimalloc have beyond the standard ones. An entry that is
 * another's alias needs a hook all the same, for its own symbol to be redirected. */
#include "common/protocol/allocator_entries.h"
#include "preload/hooks/entry_handlers.h"

#define REDIRECTED(name, ...) \
	static struct machine_result hook_##name(ENTRY_PARAMETERS); \
	static struct hook entry_##name __attribute__((section("heaptrack_hooks"), used, aligned(8))) = { \
		.symbol = #name, .replacement = (void *)hook_##name, .scope = HOOK_ALLOCATOR, .shape = __VA_ARGS__ \
	}; \
	static struct machine_result hook_##name(ENTRY_PARAMETERS) \
	{ \
		static const struct entry_shape shape = __VA_ARGS__; \
		machine_hook_parameter hook = machine_parameter_of(&entry_##name); \
		return shape_is_like_malloc(shape) ? entry_handle_malloc(ENTRY_ARGUMENTS, hook) \
		       : shape_is_like_free(shape) ? entry_handle_free(a, b, c, hook) \
						   : entry_handle_any(ENTRY_ARGUMENTS, hook); \
	}

// clang-format off
JEMALLOC_ENTRIES(REDIRECTED)
TCMALLOC_ENTRIES(REDIRECTED)
MIMALLOC_ENTRIES(REDIRECTED)
NONSTANDARD_ENTRIES(REDIRECTED)
