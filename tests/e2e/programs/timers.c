/* Usage: timers count|jump. Allocates under a fast interval timer. `count` has a handler that only counts, then checks
 * sigwait, errno and unshare: interrupted 1000000 calls / 0 leaked. `jump` has one that jumps out of whatever it
 * interrupts. In both, afterwards 1000 / 9000. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "sites.h"

static volatile sig_atomic_t ticks, jumps;
static sigjmp_buf target;

LEAKS(afterwards, 9)

OWN_FRAME void interrupted(void)
{
	sink = malloc(24);
	free(sink);
}

static void on_tick(int number)
{
	ticks++;
	if (jumps)
		siglongjmp(target, number);
}

static void set_timer(long microseconds)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, microseconds }, { 0, microseconds } }, NULL);
}

static void count(void)
{
	sigset_t set;
	int number;
	set_timer(100);
	errno = EDOM;
	for (int i = 0; i < 1000000; i++)
		interrupted();
	REQUIRE(errno == EDOM);
	set_timer(0);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	kill(getpid(), SIGUSR1);
	REQUIRE(sigwait(&set, &number) == 0 && number == SIGUSR1);
	/* This fails in a process that has a second thread. */
	REQUIRE(unshare(CLONE_VM) == 0);
}

/* Jumping out of malloc itself would break the heap, so this reports a pool's block instead. */
extern void heaptrack_malloc(void *block, size_t size) __attribute__((weak));
extern void heaptrack_free(void *block) __attribute__((weak));

static void jump(void)
{
	static char pool[8];
	if (!sigsetjmp(target, 1)) {
		jumps = 1;
		set_timer(500);
	}
	while (ticks < 200) {
		heaptrack_free(pool);
		heaptrack_malloc(pool, sizeof pool);
	}
	jumps = 0;
	set_timer(0);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_tick }, NULL);
	if (strcmp(argv[1], "jump") == 0)
		jump();
	else
		count();
	for (int i = 0; i < 1000; i++)
		afterwards();
	return 0;
}
