/* Calls malloc from ever new stacks, with a mark in the registers that a reused small block does not make it save.
 * Prints after how many calls in a thousand the mark was still on the unused part of the stack. For x86-64. */
#include <alloca.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 20000, SEARCHED_WORDS = 128 };

/* Volatile, or the compiler would keep it in other registers too. */
static volatile uint64_t mark = 0x6b72616d6b72616d;

/* Clears the words below its frame, calls malloc, copies them out and returns the block. */
void *call_with_mark(uint64_t value, uint64_t below[SEARCHED_WORDS]);
__asm__(".text; .globl call_with_mark; .type call_with_mark, @function; call_with_mark: .cfi_startproc;"
	"push %r13; push %r14; push %r15; push %rsi; push %rsi; .cfi_adjust_cfa_offset 40;"
	"mov %rdi, %r13; mov %rdi, %r14; mov %rdi, %r15;"
	"lea -1024(%rsp), %rdi; mov $128, %ecx; xor %eax, %eax; rep stosq;"
	"mov $8, %edi; call malloc@PLT;"
	"lea -1024(%rsp), %rsi; mov (%rsp), %rdi; mov $128, %ecx; rep movsq;"
	"pop %rsi; pop %rsi; pop %r15; pop %r14; pop %r13; .cfi_adjust_cfa_offset -40; ret; .cfi_endproc;"
	".size call_with_mark, . - call_with_mark");

__attribute__((noinline)) static int leaves_mark(size_t depth_bytes)
{
	static uint64_t below[SEARCHED_WORDS];
	*(volatile char *)alloca(depth_bytes) = 0;
	free(call_with_mark(mark, below));
	for (int i = 0; i < SEARCHED_WORDS; i++)
		if (below[i] == mark)
			return 1;
	return 0;
}

int main(void)
{
	int count = 0;
	for (size_t call = 1; call <= CALLS; call++)
		count += leaves_mark(call * 16);
	printf("%d\n", count * 1000 / CALLS);
	return 0;
}
