/* A timer that starts a thread for each tick. glibc serves it from a thread of its own, which allocates, and which has
 * blocked a signal that sigprocmask will not block. Right answer: on_tick 200 calls, 20,000 bytes leaked. */
#define _GNU_SOURCE
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TICKS = 200 };

static void *volatile sink;
static sem_t ticked;

__attribute__((noinline)) static void on_tick(union sigval unused)
{
	(void)unused;
	sink = malloc(100);
	sem_post(&ticked);
}

static int keeps_mask(void)
{
	uint64_t all = UINT64_MAX, earlier, before, after;
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &earlier, sizeof all);
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof all);
	free(sink = malloc(1));
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &earlier, &after, sizeof all);
	return before == after;
}

int main(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_tick };
	timer_t timer;
	if (sem_init(&ticked, 0, 0) != 0 || timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
		return 2;
	for (int i = 0; i < TICKS; i++)
		if (timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1000 }, NULL) != 0 ||
		    sem_wait(&ticked) != 0)
			return 2;
	return !keeps_mask();
}
