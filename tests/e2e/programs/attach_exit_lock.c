/* Usage: attach_exit_lock exit|quick_exit. Forks from another thread at the worst moment, which is while a handler for
 * that function is being added. libc then holds a lock, and calls calloc if its list of handlers is full. The program
 * ends by that function with the status 7, after losing 1000 bytes. */
#include "attach_common.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { HANDLERS_IN_A_BLOCK = 32 };

void *__libc_calloc(size_t count, size_t item_bytes);

static _Atomic size_t block_bytes;
static _Atomic bool is_armed, wants_fork, has_forked;

void *calloc(size_t count, size_t item_bytes)
{
	if (!is_armed)
		block_bytes = count * item_bytes;
	else if (count * item_bytes == block_bytes)
		for (wants_fork = true; !has_forked;)
			usleep(1000);
	return __libc_calloc(count, item_bytes);
}

/* It never sleeps, so the main thread is borrowed instead. */
static void *fork_when_wanted(void *unused)
{
	while (!wants_fork && !told_to_stop())
		;
	pid_t child = fork();
	if (child == 0) {
		alarm(5);
		exit(0);
	}
	has_forked = true;
	int status;
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
	return unused;
}

static void do_nothing(void)
{
}

KEEP static void *lose(void *unused)
{
	sink = malloc(1000);
	sink = NULL;
	return unused;
}

int main(int argc, char **argv)
{
	bool is_quick = argc == 2 && strcmp(argv[1], "quick_exit") == 0;
	for (int left = HANDLERS_IN_A_BLOCK; left; left -= block_bytes != 0)
		REQUIRE((is_quick ? at_quick_exit(do_nothing) : atexit(do_nothing)) == 0);
	is_armed = true;
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, fork_when_wanted, NULL) == 0);
	say("READY\n");
	wait_for_stop();
	REQUIRE(pthread_join(thread, NULL) == 0);
	REQUIRE(pthread_create(&thread, NULL, lose, NULL) == 0 && pthread_join(thread, NULL) == 0);
	say("OK\n");
	if (is_quick)
		quick_exit(7);
	exit(7);
}
