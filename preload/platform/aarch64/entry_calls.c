#include <sys/auxv.h>

#include "preload/platform/platform.h"

// clang-format off
/* `hint 34` is `bti c`, which older assemblers do not know. */
#define FUNCTION(name) \
	".text; .balign 16; .globl " #name "; .hidden " #name "; .type " #name ", %function\n" #name \
	": .cfi_startproc; hint 34\n" \
	"stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24\n" \
	"mov x29, sp; .cfi_def_cfa_register x29\n"
#define END(name) \
	"mov sp, x29; ldp x29, x30, [sp], 32; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30; ret\n" \
	".cfi_endproc; .size " #name ", . - " #name "\n"

#define UP_TO_7 "0, 1, 2, 3, 4, 5, 6, 7"
#define UP_TO_15 UP_TO_7 ", 8, 9, 10, 11, 12, 13, 14, 15"
#define UP_TO_31 UP_TO_15 ", 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"

/* Below the frame lie x0 to x15, which begin with the struct machine_call, then x18, and from 144 on q0 to q31. */
#define SAVED_BYTES "656"
#define MOVE_INTEGERS(single) \
	".irp n, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n" single " x\\n, [sp, 8 * \\n]; .endr\n" \
	single " x18, [sp, 128]\n"
#define MOVE_VECTORS(single, base, numbers) ".irp n, " numbers "\n" single " q\\n, [" base ", 144 + 16 * \\n]; .endr\n"

/* Below those lie the registers of SVE, if there are any: a write to a q register clears the rest of its z register,
 * and a system call clears the predicates too. */
#define SKIP_WITHOUT_SVE(label) "adrp x16, has_sve; ldrb w16, [x16, :lo12:has_sve]; cbz w16, " label "\n"
#define MOVE_SCALABLE(single) \
	".irp n, " UP_TO_15 "\n" single " p\\n, [sp, \\n, mul vl]; .endr\n" \
	".irp n, " UP_TO_31 "\n" single " z\\n, [sp, 2 + \\n, mul vl]; .endr\n"

static __attribute__((used)) bool has_sve;

_Static_assert(MACHINE_REPLACEMENT_OFFSET == 8 && MACHINE_STACK_ARGUMENTS == 8, "the code below has these numbers");

/* x17 has the hook. The frame record and the stack pointer of the caller make the struct call_frame. */
__asm__(".arch_extension sve\n"
	FUNCTION(machine_keep_registers)
	"add x16, sp, 32; str x16, [sp, 16]\n"
	"sub sp, sp, " SAVED_BYTES "; stp x0, x1, [sp]; mov x0, sp\n"
	MOVE_INTEGERS("str")
	MOVE_VECTORS("str", "sp", UP_TO_31)
	SKIP_WITHOUT_SVE("1f")
	"addvl sp, sp, -32; addvl sp, sp, -2\n"
	MOVE_SCALABLE("str")
	"1: mov x1, x17; mov x2, x29; ldr x16, [x17, 8]; blr x16\n"
	SKIP_WITHOUT_SVE("2f")
	MOVE_SCALABLE("ldr")
	"sub sp, x29, " SAVED_BYTES "; b 3f\n"
	"2:" MOVE_VECTORS("ldr", "sp", UP_TO_31)
	"3:" MOVE_INTEGERS("ldr")
	END(machine_keep_registers));

__asm__(FUNCTION(machine_call_as_entered)
	"sub sp, sp, 64; ldp q0, q1, [x2]; stp q0, q1, [sp]; ldp q0, q1, [x2, 32]; stp q0, q1, [sp, 32]\n"
	"mov x16, x1\n"
	MOVE_VECTORS("ldr", "x0", UP_TO_7)
	"ldr x8, [x0, 64]; ldp x6, x7, [x0, 48]; ldp x4, x5, [x0, 32]; ldp x2, x3, [x0, 16]; ldp x0, x1, [x0]\n"
	"blr x16\n"
	END(machine_call_as_entered));
// clang-format on

bool machine_can_keep_registers(void)
{
	has_sve = getauxval(AT_HWCAP) & HWCAP_SVE;
	return true;
}
