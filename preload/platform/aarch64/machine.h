/* What the library knows about the processor, apart from unwinding. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

/* System calls that not every processor has. */
#define MACHINE_SYS_FORK (-1)
#define MACHINE_POLL(source, timeout_ms) \
	SYSCALL(SYS_ppoll, source, 1, (&(struct timespec){ (timeout_ms) / 1000, (timeout_ms) % 1000 * 1000000L }))

/* All of syscall()'s arguments come in registers, so a hook must name the last to keep it. */
#define MACHINE_SYSCALL_PARAMETERS long number, long a, long b, long c, long d, long e, long f
#define MACHINE_SYSCALL_ARGUMENTS number, a, b, c, d, e, f
#define MACHINE_SYSCALL_LAST_ARGUMENT f

#define MACHINE_AUDIT_ARCH AUDIT_ARCH_AARCH64

enum {
	MACHINE_MIN_PAGE_BYTES = 4 << 10,
	MACHINE_MAX_PAGE_BYTES = 64 << 10,
	MACHINE_STACK_ADDRESS_BITS = 52,
	MACHINE_INSTRUCTION_ALIGNMENT = 4,
	/* A thread's variables lie above its thread pointer, and the C library's descriptor of it below. */
	MACHINE_HAS_VARIABLES_ABOVE_THREAD_POINTER = 1,
	MACHINE_ELF = EM_AARCH64,
	MACHINE_JUMP_SLOT = R_AARCH64_JUMP_SLOT,
	MACHINE_GLOBAL_DATA = R_AARCH64_GLOB_DAT,
	MACHINE_ABSOLUTE = R_AARCH64_ABS64,
};

/* The kernel is built for 4, 16 or 64 KiB. */
static inline size_t machine_page_bytes(void)
{
	return getpagesize();
}

/* The processor ignores a pointer's top byte, so allocators may keep a tag there. */
static inline uintptr_t machine_untagged(uintptr_t address)
{
	return address << 8 >> 8;
}

/* Returns a negative errno on failure. It leaves errno alone, and is no cancellation point. */
static inline long machine_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
	return x0;
}

static inline void machine_prefetch_for_writing(const void *address)
{
	__builtin_prefetch(address, 1);
}

/* Every instruction that a signal cannot split is atomic for all processors. */
#define MACHINE_HAS_LOCAL_CLAIM false

static inline bool machine_claim_locally(_Atomic uintptr_t *word, uintptr_t value)
{
	return atomic_compare_exchange_strong(word, &(uintptr_t){ 0 }, value);
}

/* Without a branch, for a condition that cannot be predicted. */
static inline uintptr_t machine_select(long condition, uintptr_t if_set, uintptr_t otherwise)
{
	__asm__("cmp %1, #0; csel %0, %2, %0, ne" : "+r"(otherwise) : "r"(condition), "r"(if_set) : "cc");
	return otherwise;
}

/* The system counter can tick more slowly than one thread hands a block to another, so it cannot order records. */
static inline uint64_t machine_cycles(void)
{
	return 0;
}

/* Without a branch. */
static inline uintptr_t machine_zero_if_equal(uintptr_t value, uintptr_t other)
{
	return machine_select(value != other, value, 0);
}

static inline bool machine_word_is(const uintptr_t *word, uintptr_t value)
{
	return *word == value;
}

static inline uintptr_t machine_thread_pointer(void)
{
	uintptr_t pointer;
	__asm__("mrs %0, tpidr_el0" : "=r"(pointer));
	return pointer;
}

/* That looks at no memory, so there is no need for another way. */
#define MACHINE_THREAD_REGISTER_CAPABILITY 0

static inline uintptr_t machine_thread_register(void)
{
	return machine_thread_pointer();
}

/* Calls a function on another stack, in a way that an unwinder can follow back. */
void machine_call_on_stack(void *argument, void (*function)(void *), void *stack_end)
	__attribute__((visibility("hidden")));

/* Where a walk of a function's caller starts. What the function itself saves may lie anywhere in its frame, so this is
 * a copy, which lasts until the end of the block that has the CALL_FRAME. The return address has no signature. */
struct call_frame {
	uintptr_t caller_frame_pointer, return_address, caller_sp;
};

#ifdef __clang__
#define MACHINE_SP_ON_ENTRY() __builtin_sponentry()
#else
#define MACHINE_SP_ON_ENTRY() __builtin_dwarf_cfa()
#endif

#define CALL_FRAME \
	(&(const struct call_frame){ *(const uintptr_t *)__builtin_frame_address(0), \
				     (uintptr_t)__builtin_return_address(0), (uintptr_t)MACHINE_SP_ON_ENTRY() })

/* For where only the return address is used. */
#define RETURN_FRAME CALL_FRAME

/* Declares the part of a hook that uses it. The copy would give the whole hook a frame, and rule out its tail calls. */
#define WITH_RETURN_FRAME static NOINLINE

/* The processor allows no misaligned stack. */
#define MACHINE_ALIGNS_STACK

/* The caller's stack pointer at the call. */
static inline uintptr_t call_frame_sp(const struct call_frame *frame)
{
	return frame->caller_sp;
}
