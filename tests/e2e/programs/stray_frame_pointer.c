/* Allocates through code without unwind tables, as a JIT compiler makes it. That code has ever new data in the frame
 * pointer's register, but for every tenth call, which has a real frame pointer and so reaches main. For x86-64. */
#include <stdint.h>
#include <stdlib.h>

enum { ROUNDS = 20000 };

static void *volatile sink;

/* Calls function(1) with this value in the register, or with a frame pointer if it is 0. */
void without_table(void *function, uintptr_t value);
__asm__(".text; .globl without_table; .type without_table, @function; without_table:"
	"push %rbp; test %rsi, %rsi; cmovz %rsp, %rsi; mov %rsi, %rbp;"
	"mov %rdi, %rax; mov $1, %edi; call *%rax; pop %rbp; ret;"
	".size without_table, . - without_table");

__attribute__((noinline)) static void leaves_it(void)
{
	sink = malloc(1);
}

__attribute__((noinline)) static void saves_it(void)
{
	__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
	sink = malloc(1);
}

__attribute__((noinline)) static void calls_one_that_saves_it(void)
{
	saves_it();
	sink = NULL;
}

int main(void)
{
	for (uintptr_t round = 0; round < ROUNDS; round++) {
		uintptr_t value = round % 10 == 0 ? 0 : round % 3 ? round * 16 : round * 0x9e3779b97f4a7c15;
		without_table(leaves_it, value);
		without_table(saves_it, value);
		without_table(malloc, value);
		without_table(calls_one_that_saves_it, value);
	}
	return 0;
}
