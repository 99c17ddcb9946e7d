/* Assembly whose unwind table says odd things of registers. Right answers, for the stacks that leak:
 *   main, from_a or from_b, returns_by_register, whole       1,000 bytes each
 *   keeps_frame_pointer, forgets_frame_pointer, up_to_lost   1,000 bytes
 *   returns_by_register, without_table, up_to_clobbered      1,000 bytes */
#include <alloca.h>

#include "sites.h"

typedef void callee(void);

/* Keeps its return address in a register that callees preserve, and passes the first two arguments on. */
void returns_by_register(callee *inner, const void *value, void *outer);
/* Both have `value` in a register while they call: that same one, or the frame pointer. */
void without_table(callee *inner, const void *value);
void forgets_frame_pointer(callee *inner, const void *value);

#define FUNCTION(name, code) \
	__asm__(".text\n.globl " name "\n.type " name ", @function\n" name ":\n" code "\n.size " name ", .-" name)

#ifdef __aarch64__
FUNCTION("returns_by_register",
	 ".cfi_startproc; stp x19, x20, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x19, -16\n"
	 "mov x19, x30; .cfi_register x30, x19; blr x2; mov x30, x19; ldp x19, x20, [sp], 16; ret; .cfi_endproc");
FUNCTION("without_table", "stp x29, x30, [sp, -32]!; mov x29, sp; str x19, [sp, 16]; mov x19, x1; blr x0\n"
			  "ldr x19, [sp, 16]; ldp x29, x30, [sp], 32; ret");
FUNCTION("forgets_frame_pointer",
	 ".cfi_startproc; stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -8\n"
	 ".cfi_undefined x29; mov x29, x1; blr x0; ldp x29, x30, [sp], 16; ret; .cfi_endproc");
#else
FUNCTION("returns_by_register", ".cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset %rbx, -16\n"
				"mov 8(%rsp), %rbx; .cfi_register %rip, %rbx; call *%rdx; pop %rbx; ret; .cfi_endproc");
FUNCTION("without_table", "push %rbp; mov %rsp, %rbp; push %rbx; push %rbx; mov %rsi, %rbx; call *%rdi\n"
			  "pop %rbx; leave; ret");
FUNCTION("forgets_frame_pointer", ".cfi_startproc; push %rbp; .cfi_adjust_cfa_offset 8; .cfi_undefined %rbp\n"
				  "mov %rsi, %rbp; call *%rdi; pop %rbp; ret; .cfi_endproc");
#endif

LEAKS(whole, 1)
LEAKS(up_to_lost, 1)
LEAKS(up_to_clobbered, 1)
LEAKS(never_a_caller, 2)

OWN_FRAME void from_a(void)
{
	returns_by_register(NULL, NULL, whole);
}

OWN_FRAME void from_b(void)
{
	returns_by_register(NULL, NULL, whole);
}

OWN_FRAME void keeps_frame_pointer(size_t bytes)
{
	static const char *looks_like_frames[8];
	for (size_t i = 0; i < 8; i++)
		looks_like_frames[i] = (const char *)never_a_caller + 4;
	sink = alloca(bytes);
	forgets_frame_pointer(up_to_lost, looks_like_frames);
	sink = NULL;
}

int main(void)
{
	for (int i = 0; i < 1000; i++) {
		from_a();
		from_b();
		keeps_frame_pointer(16);
		returns_by_register(up_to_clobbered, (const char *)never_a_caller + 4, without_table);
	}
	return 0;
}
