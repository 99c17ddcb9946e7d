/* A thread switches to a stack above its own, in a function whose frame is found through the frame pointer. Rust's
 * stacker has such a function. Right answer: below `in_thread`, directly leaks 1,000 bytes, beyond_rbx 2,000 and
 * beyond_generated 3,000. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "sites.h"
#include "through_rbx.h"

enum { STACK_BYTES = 1 << 20 };

void switch_stack(void (*callee)(void), char *top);
/* Keeps a frame pointer, and calls its third argument with the first two. */
__attribute__((visibility("hidden"))) extern const char forward[], forward_end[];

#ifdef __aarch64__
#define SWITCH \
	"stp x29, x30, [sp, -16]!; mov x29, sp; .cfi_def_cfa x29, 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n" \
	"mov sp, x1; blr x0; mov sp, x29; ldp x29, x30, [sp], 16; ret\n"
#define FORWARD "stp x29, x30, [sp, -16]!; mov x29, sp; blr x2; ldp x29, x30, [sp], 16; ret\n"
#else
#define SWITCH \
	"push %rbp; mov %rsp, %rbp; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16\n" \
	"mov %rsi, %rsp; call *%rdi; leave; ret\n"
#define FORWARD "push %rbp; mov %rsp, %rbp; call *%rdx; leave; ret\n"
#endif

__asm__(".text\n.globl switch_stack\n.type switch_stack, @function\nswitch_stack: .cfi_startproc\n" SWITCH
	".cfi_endproc\n.size switch_stack, .-switch_stack\n");
__asm__(".text\nforward: " FORWARD "forward_end:\n");

static void (*generated)(void (*callee)(void), char *top, __typeof__(switch_stack) *function);

LEAKS(directly, 1)
LEAKS(beyond_rbx, 2)
LEAKS(beyond_generated, 3)

OWN_FRAME void call_through_rbx(void)
{
	through_rbx(beyond_rbx);
}

OWN_FRAME void *in_thread(void *top)
{
	for (int i = 0; i < 1000; i++) {
		switch_stack(directly, top);
		switch_stack(call_through_rbx, top);
		generated(beyond_generated, top, switch_stack);
	}
	return NULL;
}

int main(void)
{
	static _Alignas(4096) char stacks[2][STACK_BYTES];
	size_t bytes = (size_t)forward_end - (size_t)forward;
	char *code = mmap(NULL, bytes, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(code != MAP_FAILED);
	generated = memcpy(code, forward, bytes);
	__builtin___clear_cache(code, code + bytes);
	pthread_attr_t attributes;
	pthread_t thread;
	REQUIRE(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stacks[0], STACK_BYTES) == 0);
	REQUIRE(pthread_create(&thread, &attributes, in_thread, stacks[1] + STACK_BYTES) == 0);
	return pthread_join(thread, NULL);
}
