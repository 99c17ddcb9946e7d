/* What hooking a function at its entry needs of the processor. The other half is in common/allocators/platform. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "preload/platform/hook_parameter.h"

#define MACHINE_JUMP_REACH_BYTES ((uintptr_t)INT32_MAX)
#define MACHINE_DATA_REACH_BYTES MACHINE_JUMP_REACH_BYTES

/* The registers with which a function was called. */
struct machine_call {
	size_t arguments[6];
	size_t scratch[2], result;
};

/* The registers in which a function returns up to two words. */
struct machine_result {
	size_t first, second;
};

/* Calls a function with the arguments. One that has no result gives back `result` if it leaves that register alone. */
struct machine_result machine_call_with(const struct machine_call *call, const void *function)
	__attribute__((visibility("hidden")));

/* A compiler that sees a function along with its callers lets them keep values in any register that it does not use.
 * Trampolines of such functions jump here. It calls the hook's replacement, which is at MACHINE_REPLACEMENT_OFFSET,
 * with a struct machine_call, the hook and a struct call_frame, and then restores all registers but the result. */
void machine_keep_registers(void) __attribute__((visibility("hidden")));
bool machine_can_keep_registers(void) __attribute__((visibility("hidden")));

enum { MACHINE_STACK_ARGUMENTS = 8 };

/* For a call that has come from there: also passes on its vector arguments, and these words on the stack. */
struct machine_result machine_call_as_entered(const struct machine_call *call, const void *function,
					      const size_t stack[MACHINE_STACK_ARGUMENTS])
	__attribute__((visibility("hidden")));

#define MACHINE_REPLACEMENT_OFFSET 8

enum { MACHINE_JUMP_DISPLACEMENT_AT = 1 };

static inline void machine_add_to_displacement(uint8_t *field, uintptr_t change)
{
	uint32_t displacement;
	memcpy(&displacement, field, sizeof displacement);
	displacement += (uint32_t)change;
	memcpy(field, &displacement, sizeof displacement);
}

/* The processor keeps its instruction cache in step with stores by itself. */
static inline void machine_publish_code(void *start, size_t bytes)
{
	(void)start, (void)bytes;
}

/* Writes up to five bytes with one store, which stays within a word or a cache line if the bytes do. */
static inline void machine_store_code(uintptr_t address, const uint8_t *bytes, size_t length)
{
	uint64_t word;
	uintptr_t start = address & -sizeof word;
	if (address + length > start + sizeof word)
		start = address + length - sizeof word;
	memcpy(&word, (const void *)start, sizeof word);
	memcpy((uint8_t *)&word + (address - start), bytes, length);
	__asm__ volatile("movq %1, (%0)" : : "r"(start), "r"(word) : "memory");
}

/* What the loader has added to PROT_EXEC for a module's code. */
struct image;
static inline int machine_code_protection(const struct image *image)
{
	(void)image;
	return 0;
}

/* Whether the instruction before a return address calls this very function, and not by way of the PLT. */
static inline bool machine_is_direct_call(uintptr_t return_address, uintptr_t function)
{
	int32_t displacement;
	memcpy(&displacement, (const void *)(return_address - sizeof displacement), sizeof displacement);
	return return_address + displacement == function;
}

static inline bool machine_has_shadow_stack(void)
{
	uintptr_t pointer = 0;
	__asm__ volatile("rdsspq %0" : "+r"(pointer)); /* It does nothing without one. */
	return pointer;
}
