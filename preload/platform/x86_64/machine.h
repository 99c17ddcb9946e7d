/* What the library knows about the processor, apart from unwinding. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdint.h>

/* System calls that not every processor has. */
#define MACHINE_SYS_FORK SYS_fork
#define MACHINE_SYS_POLL SYS_poll

#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64

enum {
	MACHINE_PAGE_BYTES = 4096,
	MACHINE_STACK_ADDRESS_BITS = 48,
	MACHINE_ELF = EM_X86_64,
	MACHINE_JUMP_SLOT = R_X86_64_JUMP_SLOT,
	MACHINE_GLOBAL_DATA = R_X86_64_GLOB_DAT,
	MACHINE_ABSOLUTE = R_X86_64_64,
};

/* Returns a negative errno on failure. It leaves errno alone, and is no cancellation point. */
static inline long machine_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	long result;
	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return result;
}

static inline void machine_prefetch_for_writing(const void *address)
{
	__asm__("prefetchw (%0)" : : "r"(address));
}

/* Without a branch, for a condition that cannot be predicted. */
static inline uintptr_t machine_select(long condition, uintptr_t if_set, uintptr_t otherwise)
{
	__asm__("test %1, %1; cmovnz %2, %0" : "+r"(otherwise) : "r"(condition), "r"(if_set) : "cc");
	return otherwise;
}

static inline uintptr_t machine_thread_pointer(void)
{
	uintptr_t pointer;
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

/* Calls a function on another stack, in a way that an unwinder can follow back. */
void machine_call_on_stack(void *argument, void (*function)(void *), void *stack_end)
	__attribute__((visibility("hidden")));

/* What a function that keeps a frame pointer has on its stack: where a walk of its caller starts. */
struct call_frame {
	uintptr_t caller_frame_pointer, return_address;
};

#define CALL_FRAME ((const struct call_frame *)__builtin_frame_address(0))
