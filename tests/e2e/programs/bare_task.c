// build: -Wl,-z,now -fno-stack-protector
/* Usage: bare_task beside|vfork|fork|raw guarded|zeroed|filled|nowhere quiet|maps|executes [waits]. A child of clone
 * has a thread pointer of the program's own making, and calls functions that libc serves without thread-local storage.
 * With `waits`, it prints READY and first waits for a byte of input. Prints OK if the child ran well, and nothing was
 * written around its thread pointer.
 *
 * Right answer: 1000 bytes leaked in after, and one page mapped in map_after. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { BYTES = 1 << 16, PAGE = LARGEST_PAGE_BYTES, READ_WRITE = PROT_READ | PROT_WRITE };

static _Alignas(16) char stack[BYTES];
static char before[2 * BYTES];
static int maps, executes, has_block;

LEAKS(after, 1000)

OWN_FRAME char *map_after(size_t bytes)
{
	return mmap(NULL, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int change_mappings(void)
{
	char *area = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return area == MAP_FAILED || mprotect(area, PAGE, PROT_NONE) || madvise(area, PAGE, MADV_DONTNEED) ||
	       (has_block && mremap(area, PAGE, PAGE, 0) != area) || munmap(area, PAGE);
}

/* These read libc's control block, for the stack's canary or the number of threads. */
static int use_control_block(void)
{
	struct sigaction action = { .sa_handler = SIG_DFL };
#ifdef __GLIBC__
	closefrom(100);
#endif
	return prctl(PR_SET_NAME, "helper") || sigaction(SIGBUS, &action, NULL);
}

static int in_child(void *unused)
{
	if (syscall(SYS_prctl, PR_SET_NAME, "helper") || (has_block && use_control_block()) ||
	    dup2(STDERR_FILENO, 50) != 50 || kill(getpid(), SIGCHLD) || mlockall(MCL_FUTURE | MCL_ONFAULT) ||
	    munlockall() || (maps && change_mappings()))
		_exit(2);
	long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	int status = 0;
	if (child == 0 || syscall(SYS_wait4, child, &status, 0, 0) != child || status)
		_exit(child != 0);
	if (executes)
		execve("./peak", (char *[]){ "peak", NULL }, environ);
	_exit(executes || unused);
}

static void clone_unseen(long flags, void *pointer)
{
#ifdef __x86_64__
	register long r10 __asm__("r10") = 0, r8 __asm__("r8") = (long)pointer;
	long number = SYS_clone;
	__asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; xor %%edi, %%edi; call *%%rbx; 1:"
			 : "+a"(number)
			 : "D"(flags), "S"(stack + BYTES), "d"(0), "r"(r10), "r"(r8), "b"(in_child)
			 : "rcx", "r11", "memory");
#else
	register long x8 __asm__("x8") = SYS_clone, x0 __asm__("x0") = flags, x1 __asm__("x1") = (long)(stack + BYTES);
	register long x2 __asm__("x2") = 0, x3 __asm__("x3") = (long)pointer, x4 __asm__("x4") = 0;
	__asm__ volatile("svc #0; cbnz x0, 1f; blr %6; 1:"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(in_child)
			 : "x30", "memory");
#endif
}

int main(int argc, char **argv)
{
	REQUIRE(argc >= 4);
	const char *way = argv[1], *storage = argv[2];
	maps = strcmp(argv[3], "maps") == 0;
	executes = strcmp(argv[3], "executes") == 0;
	has_block = strcmp(storage, "nowhere") != 0;
	if (argc > 4) {
		dprintf(STDOUT_FILENO, "READY\n");
		REQUIRE(read(STDIN_FILENO, before, 1) == 1);
	}
	char *area = mmap(NULL, sizeof before, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), *block = area + BYTES;
	if (strcmp(storage, "filled") == 0)
		memset(area, 0x55, sizeof before);
	if (strcmp(storage, "zeroed") != 0)
		*(void **)block = block;
	memcpy(before, area, sizeof before);
	REQUIRE(strcmp(storage, "guarded") != 0 || mprotect(area, BYTES, PROT_NONE) == 0);

	int status, flags = CLONE_SETTLS | SIGCHLD | (strcmp(way, "fork") ? CLONE_VM : 0);
	if (strcmp(way, "vfork") == 0)
		flags |= CLONE_VFORK;
		/* musl's clone() refuses such flags. */
#ifndef __GLIBC__
	way = "raw";
#endif
	if (strcmp(way, "raw") == 0)
		clone_unseen(flags, has_block ? block : NULL);
	else
		clone(in_child, stack + BYTES, flags, NULL, NULL, has_block ? block : NULL, NULL);
	REQUIRE(wait(&status) > 0 && status == 0);
	REQUIRE(mprotect(area, BYTES, PROT_READ) == 0 && memcmp(before, area, sizeof before) == 0);
	after();
	map_after(PAGE);
	puts("OK");
	return 0;
}
