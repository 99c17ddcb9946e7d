#include <cpuid.h>

#include "preload/platform/platform.h"

#define FUNCTION(name) \
	".text; .globl " #name "; .hidden " #name "; .type " #name ", @function\n" #name ": .cfi_startproc\n"
#define END(name) ".cfi_endproc; .size " #name ", . - " #name "\n"

_Static_assert(MACHINE_REPLACEMENT_OFFSET == 8 && offsetof(struct machine_call, result) == 64,
	       "the code below has these numbers");

// clang-format off
__asm__(FUNCTION(machine_call_with)
	"mov %rsi, %r11; mov 64(%rdi), %rax\n"
	"mov 8(%rdi), %rsi; mov 16(%rdi), %rdx; mov 24(%rdi), %rcx; mov 32(%rdi), %r8; mov 40(%rdi), %r9\n"
	"mov (%rdi), %rdi; jmp *%r11\n"
	END(machine_call_with));

/* rax has the hook, and the trampoline has left its former value where the struct machine_call will end. The mask 0xe6
 * stands for the registers of SSE, AVX and AVX-512, which take 2688 bytes. */
__asm__(FUNCTION(machine_keep_registers)
	"push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
	"mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
	"sub $8, %rsp; push %r11; push %r10; push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi\n"
	"mov %rsp, %rdi; mov %rax, %rsi\n"
	"sub $2688, %rsp; and $-64, %rsp; xor %edx, %edx\n"
	".irp offset, 512, 520, 528, 536, 544, 552, 560, 568; mov %rdx, \\offset(%rsp); .endr\n"
	"mov $0xe6, %eax; xsave64 (%rsp)\n"
	"mov %rbp, %rdx; call *8(%rsi)\n"
	"mov %rax, %rcx; mov %rdx, -56(%rbp); mov $0xe6, %eax; xor %edx, %edx; xrstor64 (%rsp); mov %rcx, %rax\n"
	"lea -72(%rbp), %rsp; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %r8; pop %r9; pop %r10; pop %r11\n"
	"leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp; ret\n"
	END(machine_keep_registers));

/* The vector arguments are where machine_keep_registers has saved them, from offset 160 of the area below the call. */
__asm__(FUNCTION(machine_call_as_entered)
	"push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
	"mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
	".irp offset, 56, 48, 40, 32, 24, 16, 8, 0; pushq \\offset(%rdx); .endr\n"
	"lea -2688(%rdi), %rax; and $-64, %rax\n"
	".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps 160 + 16 * \\n(%rax), %xmm\\n; .endr\n"
	"call machine_call_with\n"
	"leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp; ret\n"
	END(machine_call_as_entered));
// clang-format on

bool machine_can_keep_registers(void)
{
	/* Asking takes long in a virtual machine. */
	static unsigned features;
	unsigned unused[3];
	if (!features)
		__cpuid(1, unused[0], unused[1], features, unused[2]);
	return features & bit_OSXSAVE;
}
