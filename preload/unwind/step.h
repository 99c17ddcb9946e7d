/* How to step from a return address to its caller's frame: learned once from the unwind tables, then remembered for
 * all threads in a table that needs no lock. An entry's address is claimed first and its step stored afterwards, so a
 * reader may find STEP_UNKNOWN there, and then learns the step itself. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/base/macros.h"
#include "preload/unwind/cfi.h"

enum step_type {
	STEP_UNKNOWN,
	STEP_FROM_SP,   /* CFA = sp + cfa_offset */
	STEP_FROM_FP,   /* CFA = fp + cfa_offset */
	STEP_REALIGNED, /* CFA = *(fp + cfa_offset), and the caller's fp is at fp + fp_offset */
	/* CFA = *(sp or fp + step_link_offset()) + step_link_addend(). Code that switches stacks keeps such a link. */
	STEP_LINK_AT_SP,
	STEP_LINK_AT_FP,
	STEP_GUESS, /* There is no table: follow the frame pointer if it looks like one. */
	STEP_SIGNAL,
	STEP_OUTERMOST,
	STEP_DEAD_END,  /* With these registers, the step leads off the stack. */
	STEP_COMPLEX,   /* It takes other registers. */
	STEP_GOROUTINE, /* Go has called C. Its goroutine is at sp + fp_offset, and its depth at sp + cfa_offset. */
};

/* It has a `type`, a `cfa_offset`, and an `fp_offset` from the CFA, which is 0 where the function leaves that register
 * alone. */
union step {
	struct {
		MACHINE_STEP_FIELDS;
	};
	uint64_t bits;
};

#define STEP(type, fp_offset, cfa_offset, return_offset) \
	((union step){ { MACHINE_STEP(type, fp_offset, cfa_offset, return_offset) } })

/* Where the return address is saved, from the CFA. */
ALWAYS_INLINE intptr_t step_return_offset(union step step)
{
	return MACHINE_STEP_RETURN_OFFSET(step);
}

/* A step with a link has two numbers of words in its `cfa_offset`. The lower bits have the addend. */
enum { STEP_LINK_ADDEND_BITS = 9 };

static inline bool step_has_link(union step step)
{
	return step.type == STEP_LINK_AT_SP || step.type == STEP_LINK_AT_FP;
}

static inline intptr_t step_link_offset(union step step)
{
	return ((intptr_t)step.cfa_offset >> STEP_LINK_ADDEND_BITS) * (intptr_t)sizeof(uintptr_t);
}

static inline uintptr_t step_link_addend(union step step)
{
	return (uintptr_t)step.cfa_offset % (1 << STEP_LINK_ADDEND_BITS) * sizeof(uintptr_t);
}

/* What a frame pointer points to. */
struct frame_record {
	uintptr_t caller_frame_pointer, return_address;
};

enum { STEP_GUESS_REACH_BYTES = 0x4000 };

/* Whether a guess ends the stack because the register is too far from the stack pointer to be a frame pointer. */
static inline bool step_is_stray_fp(uintptr_t fp, uintptr_t sp)
{
	return fp - sp > STEP_GUESS_REACH_BYTES;
}

#define STEP_BY_FRAME_POINTER STEP(STEP_GUESS, -16, 16, -8)

/* Where a guess gives only the least that the stack pointer can be, the next frame is found by its frame pointer, if
 * it seems to keep one. If not, the stack ends there. `fp_depth` is that register less the stack pointer. */
static inline union step step_after_guess(union step step, uintptr_t fp_depth)
{
	intptr_t fp_offset = step.fp_offset, cfa_offset = step.cfa_offset, return_offset = step_return_offset(step);
	if (step.type != STEP_FROM_SP)
		return step.type == STEP_LINK_AT_SP ? STEP(STEP_DEAD_END, 0, 0, 0) : step;
	bool keeps_one = return_offset == fp_offset + (intptr_t)sizeof(uintptr_t) &&
			 fp_depth - (cfa_offset + fp_offset) <= STEP_GUESS_REACH_BYTES;
	return keeps_one ? STEP(STEP_FROM_FP, fp_offset, -fp_offset, return_offset) : STEP(STEP_DEAD_END, 0, 0, 0);
}

struct step_table {
	struct step_table *outgrown;
	size_t mask;
	_Atomic size_t count;
	struct step_entry {
		_Alignas(16) _Atomic uintptr_t address;
		_Atomic uint64_t step;
	} entries[];
};

typedef struct step_table *_Atomic step_cache;

bool step_cache_init(step_cache *cache);

/* No thread may be using it. */
void step_cache_deinit(step_cache *cache);

size_t step_cache_bytes(step_cache *cache);
void step_cache_keep_on_fork(step_cache *cache);
void step_cache_add(step_cache *cache, uintptr_t address, union step step);
void step_cache_forget(step_cache *cache, uintptr_t start, uintptr_t end);

/* Return addresses are mostly spread well enough to be their own hash, which shortens each step's chain of loads. */
ALWAYS_INLINE size_t step_first_slot(uintptr_t address)
{
	return address / MACHINE_INSTRUCTION_ALIGNMENT;
}

/* But libraries that are built alike have the same offsets in their pages. So each address goes on in strides of its
 * own. They are odd, and thus reach every slot. */
ALWAYS_INLINE size_t step_next_slot(uintptr_t address, size_t slot)
{
	return slot + (address * 0x9e3779b97f4a7c15 >> 32 | 1);
}

ALWAYS_INLINE union step step_table_find(struct step_table *table, uintptr_t address)
{
	for (size_t slot = step_first_slot(address);; slot = step_next_slot(address, slot)) {
		struct step_entry *entry = &table->entries[slot & table->mask];
		uintptr_t found = atomic_load_explicit(&entry->address, memory_order_acquire);
		if (LIKELY(found == address))
			return (union step){ .bits = atomic_load_explicit(&entry->step, memory_order_acquire) };
		if (!found)
			return (union step){ .bits = 0 };
	}
}

/* Whether the frame at this address is the one that a signal handler returns to, as its code shows. */
bool step_is_signal_return(const struct cfi_module *module, uintptr_t address);

/* Whether a frame's table has the mark of a signal's frame, though the frame is not one that the kernel has made. */
bool step_has_false_signal_mark(const struct cfi_frame *frame);

/* Reads the step from a module's tables. */
union step step_learn(const struct cfi_module *module, uintptr_t return_address, struct cfi_frame *scratch);
