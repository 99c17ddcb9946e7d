#include "preload/platform/platform.h"

__asm__(".text; .balign 4\n"
	".globl machine_call_on_stack; .hidden machine_call_on_stack; .type machine_call_on_stack, %function\n"
	"machine_call_on_stack: .cfi_startproc\n"
	"stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
	"mov x29, sp; .cfi_def_cfa_register x29\n"
	"mov sp, x2; blr x1\n"
	"mov sp, x29; ldp x29, x30, [sp], #16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30; ret\n"
	".cfi_endproc; .size machine_call_on_stack, . - machine_call_on_stack");
