// build: -march=armv8.2-a+sve
/* Usage: attach_registers_aarch64 MODE. Fills the registers, spins, and checks them: the general ones, the flags, the
 * rounding mode, errno, and the vector registers that the mode names. */
#include "attach_common.h"

#include <stdint.h>

enum { STEPS = 3000000, GENERAL = 30, MAX_VECTOR_BYTES = 256, ROUND_UP = 1 << 22, SOME_FLAGS = 0x50000000 };

struct state {
	uint64_t general[GENERAL], flags, control;
	uint8_t predicates[16 * MAX_VECTOR_BYTES / 8];
	uint8_t vectors[32 * MAX_VECTOR_BYTES];
};

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define EACH(numbers, instruction) ".irp n," numbers "\n" instruction "\n.endr\n"
#define EACH_GENERAL(instruction) EACH(LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29", instruction)
#define EACH_PRESERVED(instruction) EACH("19,20,21,22,23,24,25,26,27,28,29,30", instruction)
#define EACH_VECTOR(instruction) EACH(LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31", instruction)
#define NEON(how) EACH_VECTOR(how " q\\n, [x3, \\n * 16]")
#define SVE(how) EACH_VECTOR(how " z\\n, [x3, \\n, mul vl]") EACH(LOW, how " p\\n, [x2, \\n, mul vl]")
#define FIND_VECTORS "add x2, x30, 256\n add x3, x30, 768\n"

/* The count is in x30. There is no unwind table, as in generated code. */
/* clang-format off */
#define SPINNER(name, vectors) \
	void name(const struct state *before, struct state *after, long steps); \
	__asm__(".text\n .global " #name "\n" #name ":\n sub sp, sp, 320\n stp x1, x2, [sp]\n" \
		EACH_PRESERVED("str x\\n, [sp, \\n * 8]") EACH("8,9,10,11,12,13,14,15", "str d\\n, [sp, 192 + \\n * 8]") \
		"mov x30, x0\n" FIND_VECTORS vectors("ldr") \
		"ldp x0, x1, [x30, 240]\n msr nzcv, x0\n msr fpcr, x1\n" EACH_GENERAL("ldr x\\n, [x30, \\n * 8]") \
		"ldr x30, [sp, 8]\n 1: sub x30, x30, 1\n cbnz x30, 1b\n ldr x30, [sp]\n" \
		EACH_GENERAL("str x\\n, [x30, \\n * 8]") \
		"mrs x0, nzcv\n mrs x1, fpcr\n stp x0, x1, [x30, 240]\n" FIND_VECTORS vectors("str") \
		EACH_PRESERVED("ldr x\\n, [sp, \\n * 8]") EACH("8,9,10,11,12,13,14,15", "ldr d\\n, [sp, 192 + \\n * 8]") \
		"add sp, sp, 320\n ret")
/* clang-format on */

SPINNER(spin_in_neon, NEON);
SPINNER(spin_in_sve, SVE);

static void repeat(void (*spin)(const struct state *, struct state *, long))
{
	static struct state before, expected, found;
	for (size_t i = 0; i < sizeof before; i++)
		((uint8_t *)&before)[i] = 1 + i * 7 % 251;
	before.flags = SOME_FLAGS;
	before.control = ROUND_UP;
	spin(&before, &expected, 1);
	REQUIRE(memcmp(&before, &expected, sizeof before.general) == 0 && expected.vectors[511]);
	volatile int *error = &errno;
	for (say("READY\n"); !told_to_stop();) {
		*error = EDOM;
		spin(&before, &found, STEPS);
		REQUIRE(memcmp(&found, &expected, sizeof found) == 0 && *error == EDOM);
	}
}

static void neon(void)
{
	repeat(spin_in_neon);
}

static void sve(void)
{
	repeat(spin_in_sve);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "neon", neon },
		{ "sve", sve },
		{ 0 },
	};
	REQUIRE(argc == 2);
	run_mode(modes, argv);
	return at_stop();
}
