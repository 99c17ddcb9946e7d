/* A timer's handler keeps jumping out of a call of mmap. The thread must stay open to cancellation. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sites.h"

static sigjmp_buf target;

static void jump_out(__attribute__((unused)) int number)
{
	siglongjmp(target, 1);
}

/* A deep stack keeps the unwinder busy. */
OWN_FRAME void map_again(void *page, int depth)
{
	if (depth)
		map_again(page, depth - 1);
	else
		REQUIRE(mmap(page, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
	sink = page;
}

int main(void)
{
	static void *page;
	static int jumps;
	page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	signal(SIGALRM, jump_out);
	sigsetjmp(target, 1);
	int state;
	REQUIRE(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state) == 0 && state == PTHREAD_CANCEL_ENABLE);
	if (++jumps == 200)
		return 0;
	for (ualarm(200, 0);;)
		map_again(page, 50);
}
