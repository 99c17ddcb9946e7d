/* What the library knows about the processor, apart from unwinding. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* System calls that not every processor has. */
#define MACHINE_SYS_FORK SYS_fork
#define MACHINE_POLL(source, timeout_ms) SYSCALL(SYS_poll, source, 1, timeout_ms)

/* The last of syscall()'s arguments is on the stack, where a hook that goes on by a jump leaves it. Naming it would
 * make the compiler store to its slot, which may be a variable of the caller's. */
#define MACHINE_SYSCALL_PARAMETERS long number, long a, long b, long c, long d, long e
#define MACHINE_SYSCALL_ARGUMENTS number, a, b, c, d, e
#define MACHINE_SYSCALL_LAST_ARGUMENT (*(const long *)__builtin_dwarf_cfa())

#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64

enum {
	/* A page's size lies between these. A unit of the first never crosses a page, which is all that a reader needs.
	 */
	MACHINE_MIN_PAGE_BYTES = 4096,
	MACHINE_MAX_PAGE_BYTES = 4096,
	MACHINE_STACK_ADDRESS_BITS = 48,
	MACHINE_INSTRUCTION_ALIGNMENT = 1,
	MACHINE_HAS_VARIABLES_ABOVE_THREAD_POINTER = 0,
	MACHINE_ELF = EM_X86_64,
	MACHINE_JUMP_SLOT = R_X86_64_JUMP_SLOT,
	MACHINE_GLOBAL_DATA = R_X86_64_GLOB_DAT,
	MACHINE_ABSOLUTE = R_X86_64_64,
};

static inline size_t machine_page_bytes(void)
{
	return MACHINE_MAX_PAGE_BYTES;
}

static inline uintptr_t machine_untagged(uintptr_t address)
{
	return address;
}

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
	__asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
}

#define MACHINE_HAS_LOCAL_CLAIM true

/* Stores the value if the word is 0. That is one step for a signal handler, but not for another processor. A comparison
 * that fails writes the old value back, which could undo a release on another processor, so look at the word first. */
static inline bool machine_claim_locally(_Atomic uintptr_t *word, uintptr_t value)
{
	uintptr_t old = 0;
	__asm__ volatile("cmpxchg %2, %0" : "+m"(*(uintptr_t *)word), "+a"(old) : "r"(value) : "memory", "cc");
	return !old;
}

/* The cycle counter, read after all earlier instructions. Later stores cannot be seen before it has been read. */
static inline uint64_t machine_cycles(void)
{
	uint32_t low, high;
	__asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
	return (uint64_t)high << 32 | low;
}

/* Without a branch, for a condition that cannot be predicted. */
static inline uintptr_t machine_select(long condition, uintptr_t if_set, uintptr_t otherwise)
{
	__asm__("test %1, %1; cmovnz %2, %0" : "+r"(otherwise) : "r"(condition), "r"(if_set) : "cc");
	return otherwise;
}

/* Likewise. */
static inline uintptr_t machine_zero_if_equal(uintptr_t value, uintptr_t other)
{
	__asm__("cmp %1, %0; cmove %2, %0" : "+r"(value) : "r"(other), "r"((uintptr_t)0) : "cc");
	return value;
}

/* Intel's processors split a comparison with an indexed address in two, but not a subtraction. It is volatile because
 * the word may be readable only if earlier comparisons have held. */
static inline bool machine_word_is(const uintptr_t *word, uintptr_t value)
{
	bool is_equal;
	__asm__ volatile("sub %2, %0" : "+r"(value), "=@ccz"(is_equal) : "m"(*word));
	return is_equal;
}

static inline uintptr_t machine_thread_pointer(void)
{
	uintptr_t pointer;
	__asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

/* The bit of AT_HWCAP2 that says whether the next function may be called. Linux has it from 5.9. */
#define MACHINE_THREAD_REGISTER_CAPABILITY 2

/* The thread pointer, without a look at the memory to which it points. */
static inline uintptr_t machine_thread_register(void)
{
	uintptr_t pointer;
	__asm__ volatile("rdfsbase %0" : "=r"(pointer));
	return pointer;
}

/* Calls a function on another stack, in a way that an unwinder can follow back. */
void machine_call_on_stack(void *argument, void (*function)(void *), void *stack_end)
	__attribute__((visibility("hidden")));

/* A hook may be called with a misaligned stack. The library's own vector moves are built to bear that. Other code is
 * not, so a function that calls such code for a hook has this. */
#define MACHINE_ALIGNS_STACK __attribute__((noinline, force_align_arg_pointer))

/* What a function that keeps a frame pointer has on its stack: where a walk of its caller starts. */
struct call_frame {
	uintptr_t caller_frame_pointer, return_address;
};

#define CALL_FRAME ((const struct call_frame *)__builtin_frame_address(0))

/* Where only the return address is used, the function needs no frame pointer. */
#define RETURN_FRAME ((const struct call_frame *)__builtin_dwarf_cfa() - 1)

/* Declares the part of a hook that uses RETURN_FRAME. */
#define WITH_RETURN_FRAME ALWAYS_INLINE

/* The caller's stack pointer at the call. */
static inline uintptr_t call_frame_sp(const struct call_frame *frame)
{
	return (uintptr_t)(frame + 1);
}
