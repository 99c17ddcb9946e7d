/* Registers as unwind tables number them, and where the kernel saves them for a signal handler. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#include "common/base/macros.h"

enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_RETURN = 16, REGISTER_COUNT };

/* rbx, rbp and r12 to r15 */
static const unsigned char preserved_registers[] = { 3, 6, 12, 13, 14, 15 };

/* From the stack pointer of the frame that a handler returns to. */
enum {
	SIGNAL_SAVED_FP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP]),
	SIGNAL_SAVED_SP = offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]),
	SIGNAL_SAVED_PC = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]),
};

/* Stores the registers that calls preserve, with a place in the calling function as the return address. */
ALWAYS_INLINE void registers_capture(uintptr_t registers[REGISTER_COUNT])
{
	__asm__ volatile("mov %%rbx, 3*8(%0); mov %%rbp, 6*8(%0); mov %%rsp, 7*8(%0);"
			 "mov %%r12, 12*8(%0); mov %%r13, 13*8(%0); mov %%r14, 14*8(%0); mov %%r15, 15*8(%0);"
			 "lea 0(%%rip), %%rax; mov %%rax, 16*8(%0)"
			 :
			 : "r"(registers)
			 : "rax", "memory");
}
