/* Follows the jumps and calls in a module's code. */
#pragma once

#include "common/allocators/platform/platform.h"
#include "common/process/ranges.h"

/* With a size of 0, the function ends at the first place that nothing in it leads past. */
void function_body_read(struct function_body *body, const struct elf_file *file, uint64_t start, uint64_t bytes);
void function_body_deinit(struct function_body *body);

/* Adds the code that direct jumps and calls lead to from any of these functions, and settles the set. */
void code_flow_add_reach(const struct elf_file *file, const uint64_t *functions, size_t count, struct ranges *reach);

/* Whether that code has a call through a pointer or into another module. Around such a function, no compiler counts on
 * more than the calling convention. */
bool code_flow_calls_out(const struct elf_file *file, uint64_t function);

/* Whether that code calls an imported function whose name passes the test. */
bool code_flow_calls_import(const struct elf_file *file, uint64_t function, bool (*is_wanted)(const char *name));
