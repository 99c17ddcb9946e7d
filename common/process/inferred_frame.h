/* Works out a function's frame from its code, where there is no unwind table, as in all of musl. It follows the
 * instructions from a place to a return, and notes what they take off the stack. Each processor has its own way.
 *
 * The preload library shares this code. It allocates nothing, and reads only the code that it is given. */
#pragma once

#include "common/process/elf_image.h"

enum inference {
	INFERENCE_FAILED, /* As in a function that never returns. */
	INFERENCE_FOUND,
	INFERENCE_OUTERMOST, /* It hands what it has called to a function that never returns, as main's caller does. */
};

struct inferred_code {
	const struct elf_memory *memory;
	uint64_t start, end;
};

enum { INFERRED_REGISTERS = 32, INFERENCE_ROOM_WORDS = 208 };

/* The CFA is the caller's stack pointer. Registers have the numbers that unwind tables give them. */
struct inferred_frame {
	bool is_from_fp; /* Or else from the stack pointer. */
	int32_t cfa_offset;
	int32_t saved[INFERRED_REGISTERS];   /* From the CFA, or 0 if not saved. The return address is among them. */
	uint64_t room[INFERENCE_ROOM_WORDS]; /* To work in, since a program's stack may have little left. */
};

/* Whether the bytes before the address could be a call. */
bool inferred_code_follows_call(const struct inferred_code *code, uint64_t address);

/* `pc` is the instruction that runs next: a return address if `follows_call`, and else one that was interrupted. */
enum inference frame_infer(const struct inferred_code *code, uint64_t pc, bool follows_call,
			   struct inferred_frame *frame);

/* For a function that never returns: this follows it from its start to `pc`. */
bool frame_infer_from_start(const struct inferred_code *code, uint64_t function, uint64_t pc,
			    struct inferred_frame *frame);
