#include "preload/platform/platform.h"

__asm__(".text\n"
	".globl machine_call_on_stack; .hidden machine_call_on_stack; .type machine_call_on_stack, @function\n"
	"machine_call_on_stack: .cfi_startproc\n"
	"push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
	"mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
	"mov %rdx, %rsp; call *%rsi\n"
	"leave; .cfi_def_cfa %rsp, 8; ret\n"
	".cfi_endproc; .size machine_call_on_stack, . - machine_call_on_stack");
