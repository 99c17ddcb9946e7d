/* A signal handler returns to the program's own code, whose instructions and table are not written as the C library's
 * are. The signal comes at the first instruction of a function. On x86-64 only the table shows what the frame is, or
 * with WITHOUT_RULES only the code.
 *
 * Usage: own_restorer plain|altstack|slow. With `slow`, the handler calls through a frame that only the walk with all
 * registers can leave. Right answer: in_handler leaks 300 blocks of 10 bytes, below main, caller and trap. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "sites.h"

void restorer(void), trap(void), call_oddly(void (*callee)(void));

#define FUNCTION(name, before, body) \
	__asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n.cfi_startproc\n" before "\n" #name \
		": " body "\n.cfi_endproc\n.size " #name ", .-" #name "\n.popsection")

/* The registers are at offsets from a CFA that is the stack pointer. */
#ifdef __aarch64__
#define PC(context) (context)->uc_mcontext.pc
enum { TRAP_BYTES = 4 };
FUNCTION(restorer,
	 ".cfi_signal_frame; .cfi_return_column 32; .cfi_offset x29, 544; .cfi_offset x30, 552\n"
	 ".cfi_offset sp, 560; .cfi_offset 32, 568; nop",
	 "mov w8, 139; svc 0");
FUNCTION(before_trap, ".cfi_undefined x30", "ret");
FUNCTION(trap, "", ".inst 0; ret");
FUNCTION(call_oddly, "",
	 "stp x19, x30, [sp, -16]!; mov x19, sp; .cfi_def_cfa x19, 16; .cfi_offset x19, -16; .cfi_offset x30, -8\n"
	 "blr x0; ldp x19, x30, [sp], 16; ret");
#else
#define PC(context) (context)->uc_mcontext.gregs[REG_RIP]
enum { TRAP_BYTES = 2 };
#ifdef WITHOUT_RULES
FUNCTION(restorer, ".cfi_signal_frame; nop", "mov $15, %eax; syscall");
#else
FUNCTION(restorer,
	 ".cfi_signal_frame; .cfi_def_cfa %rsp, 0; .cfi_offset %rbp, 120; .cfi_offset %rsp, 160\n"
	 ".cfi_offset %rip, 168; nop",
	 "xor %eax, %eax; mov $15, %al; syscall");
#endif
FUNCTION(before_trap, ".cfi_undefined %rip", "ret");
FUNCTION(trap, "", "ud2; ret");
FUNCTION(call_oddly, "",
	 "push %rbx; mov %rsp, %rbx; .cfi_def_cfa %rbx, 16; .cfi_offset %rbx, -16; call *%rdi; pop %rbx; ret");
#endif

static int is_slow;

LEAKS(in_handler, 10)

OWN_FRAME void handler(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	if (is_slow)
		call_oddly(in_handler);
	else
		in_handler();
	PC((ucontext_t *)context) += TRAP_BYTES;
}

OWN_FRAME void caller(void)
{
	trap();
}

int main(int argc, char **argv)
{
	enum { HAS_RESTORER = 0x04000000 };
	static char stack[1 << 17];
	REQUIRE(argc == 2);
	is_slow = strcmp(argv[1], "slow") == 0;
	if (strcmp(argv[1], "altstack") == 0)
		REQUIRE(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL) == 0);
	/* The C library would put its own restorer in. */
	struct {
		void (*handler)(int, siginfo_t *, void *);
		unsigned long flags;
		void (*restorer)(void);
		uint64_t mask;
	} action = { handler, SA_SIGINFO | SA_ONSTACK | HAS_RESTORER, restorer, 0 };
	REQUIRE(syscall(SYS_rt_sigaction, SIGILL, &action, NULL, sizeof action.mask) == 0);
	for (int i = 0; i < 300; i++)
		caller();
	return 0;
}
