/* A child of clone names itself, although its thread-local storage is no more than a control block. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sites.h"

static int take_name(void *name)
{
	return prctl(PR_SET_NAME, name);
}

int main(void)
{
	enum { BYTES = 1 << 16 };
	static _Alignas(16) char stack[BYTES];
	char *area = mmap(NULL, (size_t)2 * BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void **block = (void **)(area + BYTES);
	int status;
	REQUIRE(mprotect(block, BYTES, PROT_READ | PROT_WRITE) == 0);
	*block = block;
	REQUIRE(clone(take_name, stack + BYTES, CLONE_VM | CLONE_SETTLS | SIGCHLD, "helper", NULL, block, NULL) > 0);
	return wait(&status) < 0 || status != 0;
}
