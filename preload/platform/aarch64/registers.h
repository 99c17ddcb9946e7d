/* Registers as unwind tables number them, how frames save them, and where the kernel saves them for a signal handler.
 */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <ucontext.h>

#include "common/base/cursor.h"
#include "common/base/macros.h"

enum { REGISTER_FP = 29, REGISTER_RETURN, REGISTER_SP, REGISTER_PC, REGISTER_COUNT };

/* x19 to x29 */
static const unsigned char preserved_registers[] = { 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29 };

enum {
	/* A call pushes nothing. The function saves its return address where it likes, and may sign it first. */
	MACHINE_CALL_PUSHES_BYTES = 0,
	MACHINE_SIGNS_RETURN_ADDRESSES = 1,
	/* A frame pointer may point to the bottom of its frame, so it does not tell the caller's stack pointer. */
	MACHINE_FRAME_POINTER_GIVES_SP = 0,
	/* libunwind 1.6 loses its way at frames that are signed, hold vectors or lack a table, and unw_backtrace
	 * crashes at one that is found by another register than the stack or frame pointer. Its single steps
	 * crash where a table leads to unreadable memory. */
	MACHINE_LIBUNWIND_IS_FRAGILE = 1,
};

/* The fields of a step (preload/unwind/step.h). A frame of more than 512 KiB does not fit, and takes the slow walk. */
#define MACHINE_STEP_FIELDS \
	uint64_t type : 4; \
	int64_t fp_offset : 20, cfa_offset : 20, return_offset : 20
#define MACHINE_STEP(type, fp_offset, cfa_offset, return_offset) type, fp_offset, cfa_offset, return_offset
#define MACHINE_STEP_RETURN_OFFSET(step) ((intptr_t)(step).return_offset)

/* From the stack pointer of the frame that a handler returns to. */
enum {
	SIGNAL_CONTEXT = sizeof(siginfo_t),
	SIGNAL_SAVED_REGISTERS = SIGNAL_CONTEXT + offsetof(ucontext_t, uc_mcontext.regs),
	SIGNAL_SAVED_FP = SIGNAL_SAVED_REGISTERS + REGISTER_FP * sizeof(uint64_t),
	SIGNAL_SAVED_SP = SIGNAL_SAVED_REGISTERS + REGISTER_SP * sizeof(uint64_t),
	SIGNAL_SAVED_PC = SIGNAL_SAVED_REGISTERS + REGISTER_PC * sizeof(uint64_t),
};

/* Where a ucontext_t has a register. */
static inline size_t machine_context_offset(size_t number)
{
	return offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

/* Whether the code is that to which a handler returns. The kernel's has no unwind table. */
static inline bool machine_is_signal_return(struct cursor code)
{
	/* mov w8 or x8, #SYS_rt_sigreturn; svc #0 */
	uint32_t words[2];
	return cursor_copy(&code, sizeof words, words) && (words[0] & INT32_MAX) == 0x52801168 &&
	       words[1] == 0xd4000001;
}

/* GCC's __do_global_dtors_aux is not recognised by its code. */
static inline bool machine_ends_destructors(UNUSED struct cursor code)
{
	return false;
}

/* A saved return address without its signature. */
ALWAYS_INLINE uintptr_t machine_unsigned_address(uintptr_t saved)
{
	register uintptr_t x30 __asm__("x30") = saved;
	__asm__("hint #7" : "+r"(x30)); /* xpaclri, which does nothing on a processor that cannot sign. */
	return x30;
}

/* The value of a register that is the same in all frames. The size of a frame with SVE vectors depends on one. */
static inline bool machine_constant_register(uint64_t number, uint64_t *value)
{
	enum { VECTOR_WORDS = 46, HAS_SVE = 1 << 22 };
	if (number != VECTOR_WORDS || !(getauxval(AT_HWCAP) & HAS_SVE))
		return false;
	register uint64_t x0 __asm__("x0");
	__asm__ volatile(".inst 0x04e0e3e0" : "=r"(x0)); /* cntd x0 */
	*value = x0;
	return true;
}

/* Stores the registers that calls preserve, and a place in the calling function. */
ALWAYS_INLINE void registers_capture(uintptr_t registers[REGISTER_COUNT])
{
	__asm__ volatile("stp x19, x20, [%0, #19*8]; stp x21, x22, [%0, #21*8]; stp x23, x24, [%0, #23*8];"
			 "stp x25, x26, [%0, #25*8]; stp x27, x28, [%0, #27*8]; stp x29, x30, [%0, #29*8];"
			 "mov x16, sp; adr x17, 1f; stp x16, x17, [%0, #31*8]; 1:"
			 :
			 : "r"(registers)
			 : "x16", "x17", "memory");
}
