/* Calls through handwritten tables that change the CFA's offset while an expression is in force, and then go back to a
 * register. Right answer: calls_assembly leaks 2 * 4321 bytes. */
#include "sites.h"

void through_assembly(void (*function)(void));

#ifdef __aarch64__
/* The expression is sp + 32. */
__asm__(".pushsection .text\n"
	"through_assembly: .cfi_startproc\n"
	"stp x0, x30, [sp, -32]!; .cfi_offset x30, -24\n"
	".cfi_escape 0x0f, 2, 0x8f, 32; .cfi_def_cfa_offset 32\n"
	"blr x0\n"
	".cfi_escape 0x0f, 2, 0x8f, 32; .cfi_def_cfa_register sp\n"
	"ldr x0, [sp]; blr x0\n"
	"ldp x0, x30, [sp], 32; .cfi_def_cfa_offset 0; .cfi_restore x30; ret\n"
	".cfi_endproc\n"
	".popsection");
#else
/* The expression is rsp + 32. */
__asm__(".pushsection .text\n"
	"through_assembly:\n"
	".cfi_startproc\n"
	"sub $24, %rsp\n"
	".cfi_escape 0x0f, 2, 0x77, 32\n"
	".cfi_def_cfa_offset 32\n"
	"mov %rdi, (%rsp)\n"
	"call *%rdi\n"
	".cfi_escape 0x0f, 2, 0x77, 32\n"
	".cfi_def_cfa_register %rsp\n"
	"call *(%rsp)\n"
	"add $24, %rsp\n"
	".cfi_def_cfa_offset 8\n"
	"ret\n"
	".cfi_endproc\n"
	".popsection");
#endif

LEAKS(called_back, 4321)

OWN_FRAME void calls_assembly(void)
{
	through_assembly(called_back);
}

int main(void)
{
	calls_assembly();
	return 0;
}
