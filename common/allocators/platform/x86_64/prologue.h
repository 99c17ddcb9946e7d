/* The first instructions of a function, and how to undo them.
 *
 * A jump that replaced several instructions would be fatal to a thread that is between two of them, or that a signal
 * has interrupted there. So the jump replaces just one, which may have to be a later one than the first. The trampoline
 * then undoes what has run so far, and enters the hook just as the caller entered the function. */
#pragma once

#include "common/allocators/platform/x86_64/decoder.h"

enum { PROLOGUE_MAX_INSTRUCTIONS = 20, UNDO_MAX_BYTES = 8 };

struct prologue {
	struct prologue_step {
		struct full_instruction instruction;
		enum { STEP_PLAIN, STEP_PUSH, STEP_RESERVE, STEP_COPY, STEP_SPILL } type;
		uint16_t read, written; /* Sets of general registers. */
		int source, destination;
		int32_t depth; /* How far the stack pointer is below its first value afterwards. */
		int32_t slot;  /* Likewise for the stack slot that it writes, which has `slot_bytes`. */
		int32_t slot_bytes;
	} steps[PROLOGUE_MAX_INSTRUCTIONS];
	size_t count; /* All but the last are understood. */
	uint16_t arguments;
};

struct undo {
	uint8_t bytes[UNDO_MAX_BYTES];
	size_t length;
};

void prologue_read(struct prologue *prologue, const struct elf_file *file, const struct function_body *body,
		   struct entry_shape shape);

/* Gives the code that undoes each of the first `count` instructions, to be run from the last to the first. Fails if
 * they have destroyed something that is still needed. */
bool prologue_undo(const struct prologue *prologue, size_t count, struct undo *undos);
