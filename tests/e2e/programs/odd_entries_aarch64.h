/* The part of odd_entries.c that depends on the processor. */
#include <sys/auxv.h>

#define FUNCTION(name, code) \
	".text; .p2align 4; .globl " #name "; .type " #name ", %function\n" #name ": .cfi_startproc\n" code \
	"\n.cfi_endproc; .size " #name ", . - " #name "\n"

/* Leaves all registers but x0, x16 and x17 alone. */
#define BUMP \
	"adrp x16, next_block; ldr x0, [x16, :lo12:next_block]; add x17, x0, 32; str x17, [x16, :lo12:next_block]; ret"

#define TURN_AGAIN(label) \
	"adrp x16, turns; ldr w17, [x16, :lo12:turns]; add w17, w17, 1; str w17, [x16, :lo12:turns]; tst w17, 0x3fff\n" \
	"b.ne " label "\n"

#define SAME_OR_TRAP "cmp x16, x17; b.ne 9f\n"

// clang-format off
__asm__(".arch armv8.5-a+sve\n"
	FUNCTION(pool_free, "adrp x16, turns; str wzr, [x16, :lo12:turns]; ret")
	FUNCTION(bump, BUMP)
	FUNCTION(undone,
		"paciasp; .cfi_negate_ra_state; stp x29, x30, [sp, -16]!; .cfi_adjust_cfa_offset 16\n"
		"ldp x29, x30, [sp], 16; .cfi_adjust_cfa_offset -16; autiasp; .cfi_negate_ra_state\n" BUMP)
	FUNCTION(loops_to_entry, "bti c; 1:" TURN_AGAIN("1b") BUMP)
	FUNCTION(branches_first, "cbnz x0, bump; udf 0")
	/* All of a loop is moved, and this one has each kind of instruction that depends on its address. */
	FUNCTION(moves_every_kind,
		"adr x16, 7f + 1; adrp x17, 7f + 1; add x17, x17, :lo12:7f + 1\n" SAME_OR_TRAP
		"ldr x16, 7f; mov x17, -2; movk x17, 0, lsl 32\n" SAME_OR_TRAP
		"ldr w16, 7f; mov w17, -2\n" SAME_OR_TRAP
		"ldrsw x16, 7f; mov x17, -2\n" SAME_OR_TRAP
		"cbz x16, 9f; cbnz xzr, 9f; tbz x16, 63, 9f; tbnz x16, 0, 9f\n"
		"cbnz w16, 1f; udf 0; 1: tbz x16, 0, 1f; udf 0; 1: b 1f; udf 0; 1: b.al 1f; udf 0; 1:"
		TURN_AGAIN("moves_every_kind") BUMP "; 9: udf 0; 7: .quad 0xffff0000fffffffe")
	FUNCTION(loops_far, ".fill 100, 4, 0xd503201f; cbz x0, loops_far\n" BUMP)
	FUNCTION(cannot_move, "svc 0\n" BUMP)
	FUNCTION(too_short, "bti c"));
// clang-format on

#define ODD_FUNCTIONS(X) X(undone) X(loops_to_entry) X(branches_first) X(moves_every_kind)

#define FOR_INTEGERS ".irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 18\n"
#define FOR_VECTORS ".irp n, 0, 7, 8, 16, 31\n"
#define CHANGED \
	"x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17", \
		"x18", "x30", "v0", "v7", "v8", "v16", "v31", "memory", "cc"

/* Calls as gcc does when it knows which registers the function uses. The last lanes are the first to be lost. */
SITE void *call_knowingly(allocator *function, size_t bytes)
{
	register size_t x0 __asm__("x0");
	size_t has_sve = getauxval(AT_HWCAP) & HWCAP_SVE, differences = 0;
	x0 = bytes;
	// clang-format off
	__asm__ volatile(FOR_INTEGERS "mov x\\n, \\n; .endr\n"
			 FOR_VECTORS "movi v\\n\\().16b, \\n + 1; .endr\n"
			 "cbz %[sve], 1f; ptrue p0.b\n"
			 FOR_VECTORS "mov z\\n\\().b, \\n + 1; .endr\n"
			 "1: blr %[function]\n"
			 FOR_INTEGERS "sub x16, x\\n, \\n; orr %[wrong], %[wrong], x16; .endr\n"
			 FOR_VECTORS "umov w16, v\\n\\().b[15]; cbz %[sve], 1f; lastb w16, p0, z\\n\\().b\n"
			 "1: sub x16, x16, \\n + 1; orr %[wrong], %[wrong], x16; .endr\n"
			 "cbz %[sve], 1f; cntp x16, p0, p0.b; decb x16; orr %[wrong], %[wrong], x16; 1:"
			 : "+r"(x0), [wrong] "+&r"(differences)
			 : [function] "r"(function), [sve] "r"(has_sve)
			 : CHANGED);
	// clang-format on
	char *block = (char *)x0;
	REQUIRE(differences == 0 && block + 32 == next_block);
	return block;
}
