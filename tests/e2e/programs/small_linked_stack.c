/* Calls on a small stack that lies within the thread's own, below its caller's frames, through a function whose table
 * leads back to those. What lies below the small stack must stay as it is.
 *
 * Right answer: on_small_stack leaks 10 blocks of 10 bytes, below main. */
#include "sites.h"

enum { STACK_BYTES = 3072, NEIGHBOUR_BYTES = 1 << 15, PATTERN = 0x5a };

void switch_stack(void (*callee)(void), char *top);

/* The CFA is *sp + 16. */
__asm__(".pushsection .text\n.globl switch_stack\n.type switch_stack, @function\nswitch_stack: .cfi_startproc\n"
#ifdef __aarch64__
	"str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16\n"
	"mov x2, sp; str x2, [x1, -16]!; mov sp, x1; .cfi_escape 0x0f, 5, 0x8f, 0, 0x06, 0x23, 16\n"
	"blr x0; ldr x2, [sp]; mov sp, x2; ldr x30, [sp], 16; ret\n"
#else
	"push %rax; .cfi_def_cfa_offset 16\n"
	"mov %rsp, -16(%rsi); lea -16(%rsi), %rsp; .cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 16\n"
	"call *%rdi; pop %rsp; pop %rax; ret\n"
#endif
	".cfi_endproc\n.size switch_stack, .-switch_stack\n.popsection");

LEAKS(on_small_stack, 10)

OWN_FRAME void grow_stack(void)
{
	volatile char room[2 * NEIGHBOUR_BYTES];
	for (size_t i = sizeof room; i--;)
		room[i] = 0;
}

int main(void)
{
	free(sink = malloc(1));
	grow_stack();
	char *top = (char *)__builtin_frame_address(0) - 128;
	volatile char *neighbour = top - STACK_BYTES - NEIGHBOUR_BYTES;
	for (int i = 0; i < NEIGHBOUR_BYTES; i++)
		neighbour[i] = PATTERN;
	for (int i = 0; i < 10; i++)
		switch_stack(on_small_stack, top);
	for (int i = 0; i < NEIGHBOUR_BYTES; i++)
		REQUIRE(neighbour[i] == PATTERN);
	return 0;
}
