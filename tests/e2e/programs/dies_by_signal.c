/* Loses 1000 bytes, holds 500, and comes to its end in the way that its argument names. */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void *volatile sink, *volatile held;

__attribute__((noinline)) static void lose(size_t bytes)
{
	sink = malloc(bytes);
	sink = NULL;
}

/* Overwrites the stack, and the registers that malloc used. */
__attribute__((noinline)) static void scrub(void)
{
	char frame[16384];
	explicit_bzero(frame, sizeof frame);
	free(held);
	held = malloc(500);
}

static void raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void wait_for_signal(const sigset_t *set)
{
	int number;
	puts("READY");
	fflush(stdout);
	sigwait(set, &number);
}

static void *sleep_for_ever(void *argument)
{
	for (;;)
		pause();
	return argument;
}

/* Leaves SIGTERM to another thread. */
static void block_in_first_thread(void)
{
	pthread_t thread;
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	pthread_create(&thread, NULL, sleep_for_ever, NULL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";
	sigset_t set;
	sigemptyset(&set);
	lose(1000);
	scrub();
	assert(strcmp(way, "assert") != 0);
	if (strcmp(way, "abort") == 0)
		abort();
	if (strcmp(way, "kill") == 0)
		kill(getpid(), SIGTERM);
	if (strcmp(way, "handler") == 0)
		signal(SIGINT, raise_again);
	if (strcmp(way, "first_thread_blocks") == 0)
		block_in_first_thread();
	if (strcmp(way, "survives") == 0) {
		sigaddset(&set, SIGTERM);
		sigprocmask(SIG_BLOCK, &set, NULL);
		raise(SIGTERM);
	}
	if (strcmp(way, "exits_unseen") == 0) {
		sigaddset(&set, SIGTERM);
		sigprocmask(SIG_BLOCK, &set, NULL);
		raise(SIGTERM);
		lose(2000);
		syscall(SYS_exit_group, 0);
	}
	if (strcmp(way, "unblocks_later") == 0 || strcmp(way, "reloads") == 0) {
		sigaddset(&set, SIGHUP);
		sigprocmask(SIG_BLOCK, &set, NULL);
		for (int i = 0; i < 5; i++)
			raise(SIGHUP);
		lose(2000);
		scrub();
		if (strcmp(way, "reloads") == 0)
			raise(SIGTERM);
		sigprocmask(SIG_UNBLOCK, &set, NULL);
	}
	for (int i = 0; strcmp(way, "many_threads") == 0 && i < 300; i++)
		pthread_create(&(pthread_t){ 0 }, NULL, sleep_for_ever, NULL);
	wait_for_signal(&set);
	lose(2000);
	scrub();
	return 0;
}
