/* Usage: linked_stacks KIND PLACE [sound]. Calls through a function that switches stacks, and whose table finds its
 * caller by a link: the saved stack pointer. The runtimes of SBCL and OCaml 5 have such functions.
 *
 * KIND names one of `switchers`. The new stack is in the thread's own (PLACE is `own`) or in a mapping (`mapped`).
 * Right answer: from_a leaks 1,000 blocks of 10 bytes, and from_b 2,000, both below main. Without `sound`, another
 * 2,000 come from calls whose link leads nowhere, so that their stacks end at the switch. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "sites.h"

enum { STACK_BYTES = 1 << 17, ROUNDS = 1000 };

/* The link is `false_link` unless that is 0. */
typedef void switcher(void (*callee)(void), char *top, uintptr_t false_link);
switcher at_sp, at_fp, marked, marked_twice;

/* The new stack gets the link's address, and above that the link. Both the stack and the frame pointer point there. */
#ifdef __aarch64__
#define SP "0x8f"
#define FP "0x8d"
#define SWITCH \
	"stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24\n" \
	"str x19, [sp, 16]; .cfi_offset x19, -16; mov x19, sp\n" \
	"cmp x2, 0; csel x2, x19, x2, eq; sub x3, x1, 8; stp x3, x2, [x1, -16]!; mov sp, x1; mov x29, sp\n"
#define CALL_AND_RETURN "blr x0; mov sp, x19; ldr x19, [sp, 16]; ldp x29, x30, [sp], 32; ret\n"
#else
#define SP "0x77"
#define FP "0x76"
#define SWITCH \
	"push %rbp; push %rbx; push %rbx; .cfi_def_cfa_offset 32; .cfi_offset %rbp, -16; .cfi_offset %rbx, -24\n" \
	"mov %rsp, %rbx; test %rdx, %rdx; cmovz %rbx, %rdx; mov %rsi, %rsp; push %rdx; push %rsp; mov %rsp, %rbp\n"
#define CALL_AND_RETURN "call *%rdi; mov %rbx, %rsp; pop %rbx; pop %rbx; pop %rbp; ret\n"
#endif

#define SWITCHER(name, mark, expression) \
	__asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ": .cfi_startproc\n" mark \
		"\n" SWITCH ".cfi_escape 0x0f, " expression "\n" CALL_AND_RETURN ".cfi_endproc\n.size " #name \
		", .-" #name "\n.popsection")

/* The CFA is *(sp + 8) + 32, *(fp + 8) + 32, the first again, and **sp + 32. */
SWITCHER(at_sp, "", "5, " SP ", 8, 0x06, 0x23, 32");
SWITCHER(at_fp, "", "6, " FP ", 8, 0x06, 0x08, 32, 0x22");
SWITCHER(marked, ".cfi_signal_frame", "5, " SP ", 8, 0x06, 0x23, 32");
SWITCHER(marked_twice, ".cfi_signal_frame", "6, " SP ", 0, 0x06, 0x06, 0x23, 32");

static const struct {
	const char *name;
	switcher *function;
} switchers[] = { { "at_sp", at_sp }, { "at_fp", at_fp }, { "marked", marked }, { "marked_twice", marked_twice } };

static switcher *chosen;
static char *top;

LEAKS(leaf, 10)

OWN_FRAME void from_a(uintptr_t false_link)
{
	chosen(leaf, top, false_link);
}

/* Its frame is larger, so the link differs while all that is on the new stack stays the same. */
OWN_FRAME void from_b(uintptr_t false_link)
{
	char room[64];
	sink = room;
	chosen(leaf, top, false_link);
}

int main(int argc, char **argv)
{
	REQUIRE(argc >= 3);
	for (size_t i = 0; i < sizeof switchers / sizeof *switchers; i++)
		if (strcmp(argv[1], switchers[i].name) == 0)
			chosen = switchers[i].function;
	char *mapped = mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(chosen && mapped != MAP_FAILED && mprotect(mapped, STACK_BYTES, PROT_NONE) == 0);
	top = strcmp(argv[2], "own") == 0 ? (char *)__builtin_frame_address(0) - 1024 : mapped + 2 * STACK_BYTES;
	for (int i = 0; i < ROUNDS; i++) {
		for (int is_sound = argc > 3; is_sound <= 1; is_sound++) {
			from_a(is_sound ? 0 : (uintptr_t)mapped);
			from_b(is_sound ? 0 : 8);
		}
		from_b(0);
	}
	return 0;
}
