/* Usage: stepped_loss mprotect|pkey_mprotect|munmap libc|raw
 * A page of outer frames is taken away, and a signal handler allocates after each instruction of that call.
 * Right answer: in_handler as many calls as it prints, with nothing leaked; afterwards 1 call / 30 leaked. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "sites.h"

enum { TRAP_FLAG = 0x100, PAGE_BYTES = 4096 };

static long number;
static int is_raw;
static volatile sig_atomic_t has_returned, steps;

LEAKS(afterwards, 30)

OWN_FRAME void in_handler(void)
{
	free(sink = malloc(10));
}

static void on_step(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	in_handler();
	steps++;
	if (has_returned)
		((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

OWN_FRAME long take_away(char *page)
{
	if (is_raw)
		return syscall(number, page, PAGE_BYTES, PROT_NONE, -1);
	if (number == SYS_pkey_mprotect)
		return pkey_mprotect(page, PAGE_BYTES, PROT_NONE, -1);
	return number == SYS_munmap ? munmap(page, PAGE_BYTES) : mprotect(page, PAGE_BYTES, PROT_NONE);
}

OWN_FRAME void run_below(char *page)
{
	__asm__ volatile("pushf; .cfi_adjust_cfa_offset 8; orl %0, (%%rsp); popf; .cfi_adjust_cfa_offset -8"
			 :
			 : "i"(TRAP_FLAG)
			 : "cc", "memory");
	long result = take_away(page);
	has_returned = 1;
	REQUIRE(result == 0);
	afterwards();
	/* The callers are gone, and stdio would allocate. */
	char text[20];
	int length = snprintf(text, sizeof text, "%d\n", steps);
	_exit(write(STDOUT_FILENO, text, length) != length);
}

OWN_FRAME void descend(char *page, int depth)
{
	volatile char room[500];
	room[0] = 0;
	if (depth == 20)
		page = (char *)((size_t)room & -(size_t)PAGE_BYTES);
	if (depth)
		descend(page, depth - 1);
	else
		run_below(page);
	room[0] = 1;
}

/* The main thread's stack would grow back into a hole. */
static void *in_thread(void *unused)
{
	descend(NULL, 40);
	return unused;
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	number = strcmp(argv[1], "munmap") == 0     ? SYS_munmap
		 : strcmp(argv[1], "mprotect") == 0 ? SYS_mprotect
						    : SYS_pkey_mprotect;
	is_raw = strcmp(argv[2], "raw") == 0;
	REQUIRE(sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO }, NULL) == 0);
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0);
	return pthread_join(thread, NULL);
}
