/* The hooks for any entry of an allocator, driven by its shape. Trampolines jump to them, and so do the hooks in
 * allocators.c. */
#pragma once

#include "preload/platform/hook.h"

#define ENTRY_PARAMETERS size_t a, size_t b, size_t c, size_t d, size_t e, size_t f
#define ENTRY_ARGUMENTS a, b, c, d, e, f

/* Jump to these, since a walk starts from their caller. The first two are for shapes whose only argument is the first.
 */
struct machine_result entry_handle_malloc(ENTRY_PARAMETERS, machine_hook_parameter hook);
struct machine_result entry_handle_free(size_t a, size_t b, size_t c, machine_hook_parameter hook);
struct machine_result entry_handle_any(ENTRY_PARAMETERS, machine_hook_parameter hook);
