/* Registers as unwind tables number them, how frames save them, and where the kernel saves them for a signal handler.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#include "common/base/cursor.h"
#include "common/base/macros.h"

enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_RETURN = 16, REGISTER_PC = 16, REGISTER_COUNT };

/* rbx, rbp and r12 to r15 */
static const unsigned char preserved_registers[] = { 3, 6, 12, 13, 14, 15 };

enum {
	MACHINE_CALL_PUSHES_BYTES = 8,
	MACHINE_SIGNS_RETURN_ADDRESSES = 0,
	MACHINE_FRAME_POINTER_GIVES_SP = 1,
	MACHINE_LIBUNWIND_IS_FRAGILE = 0,
};

/* The fields of a step (preload/unwind/step.h). The return address is always where the call has pushed it. */
#define MACHINE_STEP_FIELDS \
	uint16_t type; \
	int16_t fp_offset; \
	int32_t cfa_offset
#define MACHINE_STEP(type, fp_offset, cfa_offset, return_offset) type, fp_offset, cfa_offset
#define MACHINE_STEP_RETURN_OFFSET(step) ((void)(step), (intptr_t)-MACHINE_CALL_PUSHES_BYTES)

/* From the stack pointer of the frame that a handler returns to. */
enum {
	SIGNAL_CONTEXT = 0,
	SIGNAL_SAVED_FP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP]),
	SIGNAL_SAVED_SP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]),
	SIGNAL_SAVED_PC = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]),
};

/* Where a ucontext_t has a register. */
static inline size_t machine_context_offset(size_t number)
{
	static const unsigned char places[REGISTER_COUNT] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
							      REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
							      REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	return offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
}

/* Whether the code is that to which a handler returns, in case it has no unwind table. */
static inline bool machine_is_signal_return(struct cursor code)
{
	/* mov $15, %rax or %eax; syscall */
	static const uint8_t wide[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t narrow[] = { 0xb8, 15, 0, 0, 0, 0x0f, 0x05 };
	return (cursor_left(&code) >= sizeof wide && memcmp(code.pos, wide, sizeof wide) == 0) ||
	       (cursor_left(&code) >= sizeof narrow && memcmp(code.pos, narrow, sizeof narrow) == 0);
}

/* Whether the code is the end of GCC's __do_global_dtors_aux, which runs each module's static destructors and has no
 * unwind table. Its frame then holds only the frame pointer. */
static inline bool machine_ends_destructors(struct cursor code)
{
	/* call deregister_tm_clones; movb $1, completed(%rip); pop %rbp; ret */
	uint8_t bytes[14];
	return cursor_copy(&code, sizeof bytes, bytes) && bytes[0] == 0xe8 && memcmp(&bytes[5], "\xc6\x05", 2) == 0 &&
	       memcmp(&bytes[11], "\x01\x5d\xc3", 3) == 0;
}

ALWAYS_INLINE uintptr_t machine_unsigned_address(uintptr_t saved)
{
	return saved;
}

static inline bool machine_constant_register(UNUSED uint64_t number, UNUSED uint64_t *value)
{
	return false;
}

/* Stores the registers that calls preserve, and a place in the calling function. */
ALWAYS_INLINE void registers_capture(uintptr_t registers[REGISTER_COUNT])
{
	__asm__ volatile("mov %%rbx, 3*8(%0); mov %%rbp, 6*8(%0); mov %%rsp, 7*8(%0);"
			 "mov %%r12, 12*8(%0); mov %%r13, 13*8(%0); mov %%r14, 14*8(%0); mov %%r15, 15*8(%0);"
			 "lea 0(%%rip), %%rax; mov %%rax, 16*8(%0)"
			 :
			 : "r"(registers)
			 : "rax", "memory");
}
