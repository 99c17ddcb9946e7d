/* Behaviours that mislead a walk of the stack: frames that no table describes, and callers that cannot be read. */
#include "hostile.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Calls route(job, next) as generated code might: with no unwind table, and with any value as its frame pointer. */
void call_without_tables(struct job *job, work *next, void (*route)(struct job *, work *), uintptr_t fp);
#ifdef __aarch64__
enum { AFTER_CALL_BYTES = 12 };
__asm__(".pushsection .text\n"
	".globl call_without_tables\n"
	"call_without_tables:\n"
	"	stp x29, x30, [sp, -16]!\n"
	"	mov x29, x3\n"
	"	blr x2\n"
	"	ldp x29, x30, [sp], 16\n"
	"	ret\n"
	".popsection\n");
#else
enum { AFTER_CALL_BYTES = 6 };
__asm__(".pushsection .text\n"
	".globl call_without_tables\n"
	"call_without_tables:\n"
	"	push %rbp\n"
	"	mov %rcx, %rbp\n"
	"	call *%rdx\n"
	"	pop %rbp\n"
	"	ret\n"
	".popsection\n");
#endif

void without_tables(struct job *job)
{
	uintptr_t loop[2] = { (uintptr_t)loop, (uintptr_t)call_without_tables + AFTER_CALL_BYTES };
	uintptr_t nearby = (uintptr_t)loop + pick(job, 1 << 17);
	uintptr_t values[] = { 0, 1, UINTPTR_MAX - 7, (uintptr_t)loop, nearby, nearby & ~7UL, (uintptr_t)board };
	call_without_tables(job, proceed, route_plain, values[pick(job, LENGTH(values))]);
}

#define NEIGHBOUR_BYTES (8 * PAGE_BYTES)

static _Thread_local uintptr_t stale_frame;

/* Protects or unmaps memory, through libc's function or past it. Returns whether it is unmapped. */
static bool take_away(struct job *job, char *start, size_t bytes)
{
	bool unmaps = pick(job, 2);
	if (pick(job, 2))
		REQUIRE(syscall(unmaps ? SYS_munmap : SYS_mprotect, start, bytes, PROT_NONE) == 0);
	else
		REQUIRE((unmaps ? munmap(start, bytes) : mprotect(start, bytes, PROT_NONE)) == 0);
	return unmaps;
}

static void note_frame_and_work(struct job *job)
{
	stale_frame = (uintptr_t)__builtin_frame_address(0);
	use_heap(job);
}

static void work_below_stale_frame(struct job *job)
{
	call_without_tables(job, use_heap, route_plain, stale_frame);
}

/* A stack that has been walked is taken away, and a register still points into it. */
void beside_unmapped_stack(struct job *job)
{
	char *lower = stack_map(2 * NEIGHBOUR_BYTES), *upper = lower + NEIGHBOUR_BYTES;
	run_on(&(struct task){ job_split(job), note_frame_and_work }, upper, NEIGHBOUR_BYTES);
	bool unmaps = take_away(job, upper, NEIGHBOUR_BYTES);
	run_on(&(struct task){ job_split(job), work_below_stale_frame }, lower, NEIGHBOUR_BYTES);
	stack_unmap(lower, unmaps ? NEIGHBOUR_BYTES : 2 * NEIGHBOUR_BYTES);
	proceed(job);
}

static OWN_FRAME void descend_to(struct job *job, work *run, unsigned depth)
{
	char frame[500];
	__asm__ volatile("" : : "r"(frame) : "memory");
	if (depth)
		descend_to(job, run, depth - 1);
	else
		route_plain(job, run);
	NO_TAIL_CALL();
}

static void work_below_barrier(struct job *job, bool by_libc)
{
	void *page = (void *)(((uintptr_t)__builtin_frame_address(0) | (PAGE_BYTES - 1)) + 1 + PAGE_BYTES);
	for (int round = 0; round < 2; round++) {
		use_heap(job);
		int protection = round ? PROT_READ | PROT_WRITE : PROT_NONE;
		REQUIRE((by_libc ? mprotect(page, PAGE_BYTES, protection)
				 : syscall(SYS_mprotect, page, PAGE_BYTES, protection)) == 0);
	}
}

static void work_below_libc_barrier(struct job *job)
{
	work_below_barrier(job, true);
}

static void work_below_raw_barrier(struct job *job)
{
	work_below_barrier(job, false);
}

/* A page of outer frames is out of reach while the inner ones run, as under a garbage collector's stack barrier. */
void under_protected_frames(struct job *job)
{
	descend_to(job, work_below_libc_barrier, 4 * PAGE_BYTES / 500);
}

void under_raw_protection(struct job *job)
{
	descend_to(job, work_below_raw_barrier, 4 * PAGE_BYTES / 500);
}

/* Calls run(argument) on another stack, with a table that leads back to the caller's, as Go and Rust's psm do. */
void call_on_stack(void *argument, void (*run)(void *), char *top);
#ifdef __aarch64__
__asm__(".pushsection .text\n"
	".globl call_on_stack\n"
	"call_on_stack:\n"
	"	.cfi_startproc\n"
	"	stp x29, x30, [sp, -16]!\n"
	"	.cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
	"	mov x29, sp\n"
	"	.cfi_def_cfa_register x29\n"
	"	mov sp, x2\n"
	"	blr x1\n"
	"	mov sp, x29\n"
	"	ldp x29, x30, [sp], 16\n"
	"	.cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".popsection\n");
#else
__asm__(".pushsection .text\n"
	".globl call_on_stack\n"
	"call_on_stack:\n"
	"	.cfi_startproc\n"
	"	push %rbp\n"
	"	.cfi_def_cfa_offset 16\n"
	"	.cfi_offset rbp, -16\n"
	"	mov %rsp, %rbp\n"
	"	.cfi_def_cfa_register rbp\n"
	"	mov %rdx, %rsp\n"
	"	call *%rsi\n"
	"	leave\n"
	"	.cfi_def_cfa rsp, 8\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".popsection\n");
#endif

struct orphan {
	struct job job;
	ucontext_t home;
	char *lower, *upper;
	bool upper_is_unmapped;
};

static void outlive_caller(void *argument)
{
	struct orphan *orphan = argument;
	for (int round = 0; round < 2; round++) {
		route_plain(&orphan->job, use_heap);
		if (round == 0)
			orphan->upper_is_unmapped = take_away(&orphan->job, orphan->upper, NEIGHBOUR_BYTES);
	}
	setcontext(&orphan->home);
}

static void start_orphan(void *argument)
{
	struct orphan *orphan = argument;
	call_on_stack(orphan, outlive_caller, orphan->upper);
}

/* A coroutine starts another on the stack next to its own, and is then thrown away. The other never returns to it. */
void as_orphan(struct job *job)
{
	struct orphan orphan = { .job = job_split(job), .lower = stack_map(2 * NEIGHBOUR_BYTES) };
	ucontext_t parent;
	orphan.upper = orphan.lower + NEIGHBOUR_BYTES;
	context_init(&parent, start_orphan, &orphan, orphan.upper, NEIGHBOUR_BYTES, NULL);
	REQUIRE(swapcontext(&orphan.home, &parent) == 0);
	stack_unmap(orphan.lower, orphan.upper_is_unmapped ? NEIGHBOUR_BYTES : 2 * NEIGHBOUR_BYTES);
}
