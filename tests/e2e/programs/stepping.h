/* Runs a signal handler after each instruction of some code, by the trap flag of x86-64. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "sites.h"

enum { TRAP_FLAG = 0x100 };

static void (*volatile at_step)(void);
static volatile sig_atomic_t is_stepping, is_blocked;
static volatile uintptr_t stepped_address;

static int is_at_system_call(void)
{
	const unsigned char *code = (const unsigned char *)stepped_address;
	return code[0] == 0x0f && code[1] == 0x05;
}

/* The kernel kills a thread that traps while it blocks SIGTRAP. So such a call is only pretended, and the steps that
 * no signal could have interrupted are passed over. */
static void pretend_to_change_mask(greg_t *registers)
{
	const uint64_t trap_bit = 1 << (SIGTRAP - 1), *set = (const uint64_t *)registers[REG_RSI];
	unsigned how = registers[REG_RDI];
	if (!is_at_system_call() || registers[REG_RAX] != SYS_rt_sigprocmask || how > SIG_SETMASK)
		return;
	uint64_t old = is_blocked ? trap_bit : 0;
	if (set)
		is_blocked = !!(trap_bit & (how == SIG_BLOCK ? old | *set : how == SIG_UNBLOCK ? old & ~*set : *set));
	if (registers[REG_RDX])
		*(uint64_t *)registers[REG_RDX] = old;
	registers[REG_RAX] = 0;
	registers[REG_RIP] += 2;
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	stepped_address = registers[REG_RIP];
	if (is_stepping && !is_blocked)
		at_step();
	if (is_stepping)
		pretend_to_change_mask(registers);
	else
		registers[REG_EFL] &= ~TRAP_FLAG;
}

/* It ends when `is_stepping` is cleared, or the handler jumps. */
OWN_FRAME void start_stepping(void (*function)(void))
{
	REQUIRE(sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO }, NULL) == 0);
	at_step = function;
	is_stepping = 1;
	__asm__ volatile("pushf; .cfi_adjust_cfa_offset 8; orl %0, (%%rsp); popf; .cfi_adjust_cfa_offset -8"
			 :
			 : "i"(TRAP_FLAG)
			 : "cc", "memory");
}
