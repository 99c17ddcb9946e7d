/* A function whose frame is found through rbx, or through x19 on AArch64. */
#pragma once

void through_rbx(void (*callee)(void));

#ifdef __aarch64__
__asm__(".text\n.globl through_rbx\n.type through_rbx, @function\nthrough_rbx: .cfi_startproc\n"
	"stp x19, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x19, -16; .cfi_offset x30, -8\n"
	"mov x19, sp; .cfi_def_cfa_register x19; and sp, x19, -64; blr x0\n"
	"mov sp, x19; ldp x19, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore x19; .cfi_restore x30; ret\n"
	".cfi_endproc\n.size through_rbx, .-through_rbx\n");
#else
__asm__(".text\n.globl through_rbx\n.type through_rbx, @function\nthrough_rbx:\n"
	".cfi_startproc\npush %rbx\n.cfi_adjust_cfa_offset 8\n.cfi_offset %rbx, -16\n"
	"mov %rsp, %rbx\n.cfi_def_cfa_register %rbx\nand $-64, %rsp\ncall *%rdi\n"
	"mov %rbx, %rsp\n.cfi_def_cfa_register %rsp\npop %rbx\n.cfi_adjust_cfa_offset -8\nret\n"
	".cfi_endproc\n.size through_rbx, .-through_rbx\n");
#endif
