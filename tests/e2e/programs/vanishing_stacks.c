/* Usage: vanishing_stacks guess|table munmap|raw|mprotect|racing, or vanishing_stacks callers.
 * A walk is led into a neighbouring stack that was readable before and is not now: by a stale frame pointer in code
 * without tables, or by the table of a coroutine's first function. With `callers`, live frames are protected.
 * Right answer: on_upper 1 call / 10 leaked, on_lower 2000 / 40000; or under_protected 1 / 30. */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sites.h"

enum { STACK_BYTES = 64 << 10, RW = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

/* Both call `function` at the top of another stack. The first has no table and leaves `top` in the frame pointer. The
 * second's table says that a return address lies at `top`. */
void without_table(void (*function)(void), char *top), with_wrong_table(void (*function)(void), char *top);
#ifdef __aarch64__
__asm__(".text\n"
	"without_table: stp x29, x30, [sp, -32]!; str x19, [sp, 16]; mov x19, sp; mov sp, x1; mov x29, x1; blr x0\n"
	"mov sp, x19; ldr x19, [sp, 16]; ldp x29, x30, [sp], 32; ret\n"
	"with_wrong_table: .cfi_startproc; .cfi_def_cfa_offset 16; .cfi_offset x30, -16\n"
	"stp x19, x30, [sp, -16]!; mov x19, sp; mov sp, x1; blr x0\n"
	"mov sp, x19; ldp x19, x30, [sp], 16; ret; .cfi_endproc");
#else
__asm__(".text\n"
	"without_table: push %rbp; push %rbx; mov %rsp, %rbx; mov %rsi, %rsp; mov %rsi, %rbp; call *%rdi\n"
	"mov %rbx, %rsp; pop %rbx; pop %rbp; ret\n"
	"with_wrong_table: .cfi_startproc; push %rbx; mov %rsp, %rbx; mov %rsi, %rsp; call *%rdi\n"
	"mov %rbx, %rsp; pop %rbx; ret; .cfi_endproc");
#endif

static char *upper;

LEAKS(on_upper, 10)
LEAKS(on_lower, 20)
LEAKS(under_protected, 30)

OWN_FRAME void fill_upper(void)
{
	volatile char room[STACK_BYTES - 3000];
	room[0] = 0;
	on_upper();
}

static void *come_and_go(void *unused)
{
	for (;;) {
		syscall(SYS_mprotect, upper, STACK_BYTES, PROT_NONE);
		syscall(SYS_mprotect, upper, STACK_BYTES, RW);
	}
	return unused;
}

OWN_FRAME void protect_callers(char *page)
{
	volatile char room[2 * LARGEST_PAGE_BYTES];
	room[0] = 0;
	for (volatile int round = 0; round < 2; round++) {
		REQUIRE(mprotect(page, getpagesize(), round ? PROT_NONE : RW) == 0);
		if (round)
			under_protected();
		else
			free(sink = malloc(1));
	}
	REQUIRE(mprotect(page, getpagesize(), RW) == 0);
}

OWN_FRAME void with_room(void (*function)(void))
{
	volatile char room[2 * LARGEST_PAGE_BYTES];
	room[0] = 0;
	function();
}

OWN_FRAME void protect_further_out(void)
{
	static char *page;
	if (page) {
		protect_callers(page);
		return;
	}
	page = (char *)(((size_t)__builtin_frame_address(0) + 8) & -(size_t)getpagesize());
	with_room(protect_further_out);
}

int main(int argc, char **argv)
{
	if (argc == 2) {
		with_room(protect_further_out);
		return 0;
	}
	void (*run)(void (*)(void), char *) = strcmp(argv[1], "guess") == 0 ? without_table : with_wrong_table;
	upper = (char *)mmap(NULL, 3 * STACK_BYTES, RW, ANONYMOUS, -1, 0) + STACK_BYTES;
	run(fill_upper, upper + STACK_BYTES);
	pthread_t thread;
	for (int i = 0; i < 2000; i++) {
		if (i == 10 && strcmp(argv[2], "munmap") == 0)
			munmap(upper, STACK_BYTES);
		else if (i == 10 && strcmp(argv[2], "raw") == 0)
			syscall(SYS_munmap, upper, STACK_BYTES);
		else if (i == 10 && strcmp(argv[2], "mprotect") == 0)
			mprotect(upper, STACK_BYTES, PROT_NONE);
		else if (i == 10)
			pthread_create(&thread, NULL, come_and_go, NULL);
		run(on_lower, upper);
	}
	return 0;
}
