/* What hooking a function at its entry needs of the processor. The other half is in common/allocators/platform. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "preload/platform/hook_parameter.h"

/* How far `b` and `adrp` reach. */
#define MACHINE_JUMP_REACH_BYTES (((uintptr_t)1 << 27) - 4)
#define MACHINE_DATA_REACH_BYTES (((uintptr_t)1 << 32) - 8192)

/* The registers with which a function was called. machine_keep_registers has the others behind these. */
struct machine_call {
	size_t arguments[6];
};

/* The registers in which a function returns up to two words. */
struct machine_result {
	size_t first, second;
};

static inline struct machine_result machine_call_with(const struct machine_call *call, const void *function)
{
	typedef struct machine_result entry(size_t, size_t, size_t, size_t, size_t, size_t);
	const size_t *x = call->arguments;
	return ((entry *)function)(x[0], x[1], x[2], x[3], x[4], x[5]);
}

/* A compiler that sees a function along with its callers lets them keep values in any register that it does not use.
 * Trampolines of such functions jump here. It calls the hook's replacement, which is at MACHINE_REPLACEMENT_OFFSET,
 * with a struct machine_call, the hook and a struct call_frame, and then restores all registers but the result. */
void machine_keep_registers(void) __attribute__((visibility("hidden")));
/* Call before any trampoline can lead there. */
bool machine_can_keep_registers(void) __attribute__((visibility("hidden")));

enum { MACHINE_STACK_ARGUMENTS = 8 };

/* For a call that has come from there: also passes on x6 to x8, its vector arguments, and these words on the stack. */
struct machine_result machine_call_as_entered(const struct machine_call *call, const void *function,
					      const size_t stack[MACHINE_STACK_ARGUMENTS])
	__attribute__((visibility("hidden")));

#define MACHINE_REPLACEMENT_OFFSET 8

/* A displacement is a field of an instruction, and goes by that instruction's address. */
enum { MACHINE_JUMP_DISPLACEMENT_AT = 0 };

/* For `b`, or for `adrp` and a change by whole pages. */
static inline void machine_add_to_displacement(uint8_t *field, uintptr_t change)
{
	uint32_t bits;
	memcpy(&bits, field, sizeof bits);
	if (bits >> 31) {
		uint32_t pages = ((bits >> 5 & 0x7ffff) << 2 | (bits >> 29 & 3)) + (uint32_t)(change >> 12);
		bits = (bits & 0x9f00001f) | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5;
	} else {
		bits = (bits & 0xfc000000) | ((bits + (uint32_t)(change >> 2)) & 0x03ffffff);
	}
	memcpy(field, &bits, sizeof bits);
}

/* Instructions are fetched through a cache of their own, which stores do not reach. This clears it on all cores. */
static inline void machine_publish_code(void *start, size_t bytes)
{
	__builtin___clear_cache((char *)start, (char *)start + bytes);
}

/* Replaces one instruction with one store. All earlier stores are complete by then, since a thread that fetches the
 * instruction has no way to acquire them. */
static inline void machine_store_code(uintptr_t address, const uint8_t *bytes, size_t length)
{
	uint32_t bits;
	memcpy(&bits, bytes, sizeof bits);
	__asm__ volatile("dsb ish" : : : "memory");
	atomic_store_explicit((_Atomic uint32_t *)address, bits, memory_order_relaxed);
	machine_publish_code((void *)address, length);
}

/* What the loader has added to PROT_EXEC for a module's code. */
struct image;
int machine_code_protection(const struct image *image) __attribute__((visibility("hidden")));

/* Whether the instruction before a return address calls this very function, and not by way of the PLT. */
static inline bool machine_is_direct_call(uintptr_t return_address, uintptr_t function)
{
	uintptr_t call = return_address - sizeof(uint32_t);
	uint32_t bits;
	memcpy(&bits, (const void *)call, sizeof bits);
	return bits >> 26 == 0x25 && call + ((int32_t)(bits << 6) >> 4) == function;
}

/* No trampoline imitates a call here, so a guarded control stack does not matter. */
static inline bool machine_has_shadow_stack(void)
{
	return false;
}
