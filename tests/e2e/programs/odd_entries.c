/* Usage: odd_entries FUNCTION [wait]. Has a pool whose allocating functions begin in ways that are hard to hook, for
 * --hook malloc=FUNCTION,free=pool_free. With "wait", it prints READY and goes on when the file "stop" appears.
 * Right answer, as calls / leaked bytes: pool_kept 100 / 2400, pool_returned 100 / 0. */
#include "attach_common.h"

#include <stdint.h>

#define SITE __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static

__attribute__((used)) static _Alignas(16) char pool[1 << 16], *next_block = pool;
__attribute__((used)) static int turns;

/* They lie between bytes that are not padding, so there is no room for a relay. */
#define FUNCTION(name, code) \
	".text; .p2align 6, 0xf4; .fill 192, 1, 0xf4; .globl " #name "; .type " #name ", @function\n" #name \
	": .cfi_startproc\n" code "\n.cfi_endproc; .size " #name ", . - " #name "; .fill 192, 1, 0xf4\n"

/* Leaves all registers but rax alone. */
#define BUMP "mov next_block(%rip), %rax; addq $32, next_block(%rip); ret"

// clang-format off
__asm__(FUNCTION(pool_free, "movl $0, turns(%rip); ret")
	FUNCTION(bump, BUMP)
	FUNCTION(undone,
		"push %rbp; .cfi_adjust_cfa_offset 8; mov %rdi, %rbp; mov %rsi, -16(%rsp); xor %esi, %esi; xor %edi, %edi\n"
		"mov next_block(%rip), %rax; mov %rbp, %rdi; mov -16(%rsp), %rsi; pop %rbp; .cfi_adjust_cfa_offset -8\n" BUMP)
	FUNCTION(loops_to_entry, "incl turns(%rip); testl $0xffff, turns(%rip); jnz loops_to_entry\n" BUMP)
	FUNCTION(calls_first, "addr32 call bump; ret")
	FUNCTION(only_short, "test %edi, %edi; js 1f; jmp 1f; 1: " BUMP)
	FUNCTION(loops_to_second, "xor %eax, %eax; 1: inc %eax; cmp $9, %eax; jne 1b\n" BUMP)
	FUNCTION(cannot_move, "jrcxz 1f; nop; nop; nop; 1: " BUMP)
	FUNCTION(too_short, "ret"));
// clang-format on

typedef void *allocator(size_t);
allocator bump, undone, loops_to_entry, calls_first, only_short, loops_to_second, cannot_move;
void pool_free(void *block);

/* Calls as gcc does when it knows which registers the function uses. */
SITE void *call_knowingly(allocator *function, size_t bytes)
{
	register size_t rdi __asm__("rdi") = bytes, rsi __asm__("rsi") = 2, rdx __asm__("rdx") = 3;
	register size_t rcx __asm__("rcx") = 4, r8 __asm__("r8") = 5, r9 __asm__("r9") = 6;
	register size_t r10 __asm__("r10") = 7, r11 __asm__("r11") = 8;
	register double first __asm__("xmm0") = 1.5, last __asm__("xmm15") = 2.5;
	void *block;
	__asm__ volatile("call *%%rbx"
			 : "=a"(block), "+r"(rdi), "+r"(rsi), "+r"(rdx), "+r"(rcx), "+r"(r8), "+r"(r9), "+r"(r10),
			   "+r"(r11), "+x"(first), "+x"(last)
			 : "b"(function)
			 : "memory", "cc");
	REQUIRE(rdi == bytes && rsi == 2 && rdx == 3 && rcx == 4 && r8 == 5 && r9 == 6 && r10 == 7 && r11 == 8);
	REQUIRE(first == 1.5 && last == 2.5 && (char *)block + 32 == next_block);
	return block;
}

SITE void pool_kept(allocator *function)
{
	sink = call_knowingly(function, 24);
}

SITE void pool_returned(allocator *function)
{
	pool_free(call_knowingly(function, 16));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		allocator *function;
	} functions[] = { { "undone", undone },           { "loops_to_entry", loops_to_entry },
			  { "calls_first", calls_first }, { "only_short", only_short },
			  { "cannot_move", cannot_move }, { "loops_to_second", loops_to_second } };
	allocator *function = bump;
	for (size_t i = 0; argc > 1 && i < sizeof functions / sizeof *functions; i++)
		if (strcmp(argv[1], functions[i].name) == 0)
			function = functions[i].function;
	say("READY\n");
	if (argc > 2)
		wait_for_stop();
	for (int i = 0; i < 100; i++) {
		pool_kept(function);
		pool_returned(function);
	}
	say("OK\n");
	return 0;
}
