/* Frames that the quick walk must treat apart. Each of these leaks 3 blocks of 10 bytes below main: realigned,
 * through_rbx (its frame is found through rbx), without_tables (only a frame pointer), same_depth_a, same_depth_b,
 * vast, with_vectors (whose size the processor decides, with SVE) and interrupted_leaf (a signal comes before it has
 * saved anything). at_depth_1000 and at_depth_5000 do so below that many frames of recurse. */
#include <alloca.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>
#endif

#include "sites.h"
#include "through_rbx.h"

LEAKS(leaf, 10)
LEAKS(at_depth_1000, 10)
LEAKS(at_depth_5000, 10)

void without_tables(void (*callee)(void));

#ifdef __aarch64__
/* It keeps its frame record at the bottom of its frame, as GCC does. */
__asm__(".text\n.globl without_tables\n.type without_tables, @function\nwithout_tables:\n"
	"stp x29, x30, [sp, -64]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 64; ret\n"
	".size without_tables, .-without_tables\n");
#else
__asm__(".text\n.globl without_tables\n.type without_tables, @function\nwithout_tables:\n"
	"push %rbp\nmov %rsp, %rbp\ncall *%rdi\npop %rbp\nret\n.size without_tables, .-without_tables\n");
#endif

OWN_FRAME void realigned(size_t bytes)
{
	_Alignas(64) char aligned[64];
	sink = memset(aligned, 0, sizeof aligned);
	sink = memset(alloca(bytes), 0, bytes);
	leaf();
}

OWN_FRAME void vast(void)
{
	char room[600 << 10];
	sink = room;
	leaf();
}

OWN_FRAME void with_vectors(void)
{
#ifdef __ARM_FEATURE_SVE
	svint8_t vectors;
#else
	char vectors[64];
#endif
	sink = &vectors;
	leaf();
}

static void *guarded;

OWN_FRAME void lift_guard(int number)
{
	leaf();
	REQUIRE(number == SIGSEGV && mprotect(guarded, 1, PROT_WRITE) == 0);
}

OWN_FRAME void interrupted_leaf(void)
{
	*(volatile char *)guarded = 1;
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
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = lift_guard }, NULL);
	for (size_t i = 1; i <= 3; i++)
		realigned(i * 100);
	for (int i = 0; i < 3; i++) {
		through_rbx(leaf);
		without_tables(leaf);
		vast();
		with_vectors();
		guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		interrupted_leaf();
		same_depth_a();
		same_depth_b();
		recurse(1000, at_depth_1000);
		recurse(5000, at_depth_5000);
	}
	return 0;
}
