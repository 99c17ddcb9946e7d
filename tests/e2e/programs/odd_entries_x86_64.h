/* The part of odd_entries.c that depends on the processor. */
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

#define ODD_FUNCTIONS(X) X(undone) X(loops_to_entry) X(calls_first) X(only_short)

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
