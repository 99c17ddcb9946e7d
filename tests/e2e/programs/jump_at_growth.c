/* So many places allocate that libunwind's cache of frames grows. A signal handler jumps out just as the old table has
 * been unmapped. Right answer: afterwards 1 call / 30 leaked. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "call_filter.h"
#include "sites.h"

enum { TABLE_BYTES = 256 << 10 };

static sigjmp_buf target;

LEAKS(afterwards, 30)

static void unmap_and_jump(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	REQUIRE(munmap((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RDI], TABLE_BYTES - 1) == 0);
	siglongjmp(target, 1);
}

/* The filter is installed behind libc's back, or heaptrack would leave the call out. */
static void trap_unmapping_of_table(void)
{
	struct sigaction action = { .sa_sigaction = unmap_and_jump, .sa_flags = SA_SIGINFO };
	REQUIRE(sigaction(SIGSYS, &action, NULL) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(install_unseen(ARGUMENT_FILTER(SYS_munmap, 1, TABLE_BYTES, SECCOMP_RET_TRAP)) == 0);
}

__attribute__((used)) static void allocate(void)
{
	free(sink = malloc(10));
}

void from_many_places(void);
__asm__(".pushsection .text; from_many_places: .cfi_startproc; push %rax; .cfi_adjust_cfa_offset 8\n"
	".rept 9000; call allocate; .endr\n"
	"pop %rax; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc; .popsection");

static void *in_thread(void *unused)
{
	trap_unmapping_of_table();
	if (sigsetjmp(target, 1))
		afterwards();
	else
		from_many_places();
	return unused;
}

int main(void)
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0);
	return pthread_join(thread, NULL);
}
