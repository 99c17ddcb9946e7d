/* Usage: shared_thread clone|unseen-clone|autodisarm|preempt. A second flow of control with the thread's own
 * thread-local storage maps memory while the first is inside hooks. Prints how many pages `kept_mapping` has kept.
 * Right answer: first_flow 200000 calls, all temporary, and every kept page. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "sites.h"

enum { ROUNDS = 200000, STACK_BYTES = 1 << 16, RW = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static volatile long kept_pages;
static volatile sig_atomic_t done;
static ucontext_t contexts[2];

OWN_FRAME void kept_mapping(void)
{
	REQUIRE(mmap(NULL, 4096, PROT_READ, ANONYMOUS, -1, 0) != MAP_FAILED);
	kept_pages++;
}

OWN_FRAME void passing_mapping(int depth)
{
	if (depth)
		passing_mapping(depth - 1);
	else
		munmap(mremap(mmap(NULL, 4096, RW, ANONYMOUS, -1, 0), 4096, 8192, MREMAP_MAYMOVE), 8192);
}

OWN_FRAME void first_flow(int depth)
{
	if (depth)
		first_flow(depth - 1);
	else
		free(sink = malloc(40));
}

static void second_flow(__attribute__((unused)) int number)
{
	static int calls;
	passing_mapping(calls++ % 9);
	if (calls % 8 == 0)
		kept_mapping();
}

static int keep_running(void *unused)
{
	while (!done)
		second_flow(0);
	return unused != NULL;
}

/* It makes a difference only on x86-64 whether a hook sees the call. */
static long start_child(char *stack_end, __attribute__((unused)) bool is_unseen)
{
#ifdef __x86_64__
	long child = SYS_clone;
	if (is_unseen) {
		__asm__ volatile("syscall; test %%rax, %%rax; jnz 1f;"
				 "xor %%edi, %%edi; xor %%ebp, %%ebp; call *%%rbx;"
				 "mov %%eax, %%edi; mov %[exit], %%eax; syscall; 1:"
				 : "+a"(child)
				 : "D"((long)(CLONE_VM | SIGCHLD)), "S"(stack_end - 64),
				   "b"(keep_running), [exit] "i"(SYS_exit)
				 : "rcx", "r11", "memory", "cc");
		return child;
	}
#endif
	return clone(keep_running, stack_end, CLONE_VM | SIGCHLD, NULL);
}

static void run_as_coroutine(void)
{
	sigprocmask(SIG_UNBLOCK, &contexts[1].uc_sigmask, NULL);
	keep_running(NULL);
	done = 2;
	for (;;)
		pause();
}

static void switch_flows(__attribute__((unused)) int number)
{
	static int current;
	current ^= 1;
	swapcontext(&contexts[!current], &contexts[current]);
}

int main(int argc, char **argv)
{
	/* Within the thread's own stack, and above the first flow, where it is hardest to tell apart. */
	_Alignas(16) char stack[STACK_BYTES];
	bool preempts = strcmp(argv[argc - 1], "preempt") == 0, clones = strstr(argv[1], "clone");
	if (clones) {
		REQUIRE(start_child(stack + sizeof stack, strstr(argv[1], "unseen")) > 0);
	} else if (preempts) {
		getcontext(&contexts[1]);
		contexts[1].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
		/* swapcontext sets the mask before it leaves the old stack, where the next signal must not arrive. */
		sigaddset(&contexts[1].uc_sigmask, SIGALRM);
		makecontext(&contexts[1], run_as_coroutine, 0);
	} else {
		REQUIRE(sigaltstack(&(stack_t){ stack, (int)(1U << 31) /* SS_AUTODISARM */, sizeof stack }, NULL) == 0);
	}
	struct sigaction action = { .sa_handler = preempts ? switch_flows : second_flow, .sa_flags = SA_ONSTACK };
	sigaction(SIGALRM, &action, NULL);
	ualarm(clones ? 0 : 300, 300);
	for (int i = 0; i < ROUNDS; i++)
		first_flow(i % 13);
	for (done = 1; preempts && done != 2;)
		pause();
	ualarm(0, 0);
	int status = 0;
	wait(&status);
	printf("%ld\n", kept_pages);
	return status != 0;
}
