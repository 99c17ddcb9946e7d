/* Allocates under frames that only look like a call from Go, as what an earlier call has left on the stack may. Their
 * goroutines are missing, unreadable, endless, or were unmapped behind libc's back. With -DBY_LINK, a stale link
 * leads to those frames, and not a guess. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { PAGE_BYTES = 4096, DEPTH_BYTES = 2048 };

#ifdef BY_LINK
/* The CFA is *sp + 16. */
#define CALL_MALLOC \
	"push %rbp; push %rbp; .cfi_startproc; .cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 16; .cfi_offset %rbp, -16\n" \
	"call malloc@PLT; .cfi_endproc; add $16, %rsp\n"
#else
#define CALL_MALLOC "call malloc@PLT\n"
#endif

/* Its frame pointer leads to the instructions by which runtime.asmcgocall is known. */
void *under_false_call(const void *goroutine);
__asm__(".text\n"
	".type under_false_call, @function\n"
	"under_false_call: push %rbp; push %rdi; push $2048\n"
	"lea 1f(%rip), %rax; push %rax; push $0; mov %rsp, %rbp\n"
	"mov $1000, %edi\n" CALL_MALLOC "add $32, %rsp; pop %rbp; ret; .skip 16\n"
	"1: mov 8(%rsp), %rdi; mov 8(%rdi), %rsi; sub (%rsp), %rsi; ud2\n"
	".size under_false_call, . - under_false_call\n");

static uintptr_t *map_page(int protection)
{
	return mmap(NULL, PAGE_BYTES, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* libc's syscall() is hooked too. */
static void unmap_unseen(void *page)
{
	long number = SYS_munmap;
	__asm__ volatile("syscall" : "+a"(number) : "D"(page), "S"((long)PAGE_BYTES) : "rcx", "r11", "memory");
}

static void try_often(const void *goroutine)
{
	for (int i = 0; i < 300; i++)
		under_false_call(goroutine);
}

int main(void)
{
	uintptr_t *goroutine = map_page(PROT_READ | PROT_WRITE), *stack = map_page(PROT_READ | PROT_WRITE);
	uintptr_t *frame = stack + (PAGE_BYTES - DEPTH_BYTES) / sizeof *stack;
	try_often(NULL);
	try_often(map_page(PROT_NONE));
	try_often(goroutine);
	goroutine[0] = (uintptr_t)stack;
	goroutine[1] = (uintptr_t)stack + PAGE_BYTES;
	frame[0] = (uintptr_t)frame;
	frame[1] = (uintptr_t)try_often + 1;
	try_often(goroutine);
	unmap_unseen(stack);
	try_often(goroutine);
	unmap_unseen(goroutine);
	try_often(goroutine);
	return 0;
}
