/* Frames that the quick walk must treat apart. Each of these leaks 3 blocks of 10 bytes below main: realigned,
 * through_rbx (its frame is found through rbx), without_tables (only a frame pointer), same_depth_a and same_depth_b.
 * at_depth_1000 and at_depth_5000 do so below that many frames of recurse. */
#include <alloca.h>
#include <string.h>

#include "sites.h"

LEAKS(leaf, 10)
LEAKS(at_depth_1000, 10)
LEAKS(at_depth_5000, 10)

void through_rbx(void (*callee)(void));
void without_tables(void (*callee)(void));

__asm__(".text\n.globl through_rbx\n.type through_rbx, @function\nthrough_rbx:\n"
	".cfi_startproc\npush %rbx\n.cfi_adjust_cfa_offset 8\n.cfi_offset %rbx, -16\n"
	"mov %rsp, %rbx\n.cfi_def_cfa_register %rbx\nand $-64, %rsp\ncall *%rdi\n"
	"mov %rbx, %rsp\n.cfi_def_cfa_register %rsp\npop %rbx\n.cfi_adjust_cfa_offset -8\nret\n"
	".cfi_endproc\n.size through_rbx, .-through_rbx\n"
	".globl without_tables\n.type without_tables, @function\nwithout_tables:\n"
	"push %rbp\nmov %rsp, %rbp\ncall *%rdi\npop %rbp\nret\n.size without_tables, .-without_tables\n");

OWN_FRAME void realigned(size_t bytes)
{
	_Alignas(64) char aligned[64];
	sink = memset(aligned, 0, sizeof aligned);
	sink = memset(alloca(bytes), 0, bytes);
	leaf();
}

OWN_FRAME void recurse(int depth, void (*bottom)(void))
{
	if (depth > 1)
		recurse(depth - 1, bottom);
	else
		bottom();
}

/* The inner frames of these two stacks have the same addresses and stack pointers. */
OWN_FRAME void same_depth_a(void)
{
	recurse(20, leaf);
}

OWN_FRAME void same_depth_b(void)
{
	recurse(20, leaf);
	sink = NULL;
}

int main(void)
{
	for (size_t i = 1; i <= 3; i++)
		realigned(i * 100);
	for (int i = 0; i < 3; i++) {
		through_rbx(leaf);
		without_tables(leaf);
		same_depth_a();
		same_depth_b();
		recurse(1000, at_depth_1000);
		recurse(5000, at_depth_5000);
	}
	return 0;
}
