/* Usage: allocating_guest same-storage|other-name|waits. A child of clone runs with its parent's thread-local storage,
 * and both allocate at once. With `waits`, they print READY and first wait for the file `go`. With -DLIBRARY, this is
 * an allocator that can bear that.
 *
 * Right answer: in_host and in_guest 500000 calls each, and nothing leaked. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

#ifdef LIBRARY
static _Alignas(16) char heap[32 << 20];
static atomic_size_t used_bytes;

void *malloc(size_t bytes)
{
	return heap + atomic_fetch_add(&used_bytes, (bytes / 16 + 1) * 16);
}

void free(__attribute__((unused)) void *block)
{
}
#else
enum { ROUNDS = 500000 };

__typeof__(clone) __clone;

static int waits;

static void wait_for_go(void)
{
	while (waits && access("go", F_OK) != 0)
		usleep(200);
}

OWN_FRAME void in_host(void)
{
	wait_for_go();
	for (int i = 0; i < ROUNDS; i++) {
		void *volatile block = malloc(1);
		free(block);
	}
}

OWN_FRAME int in_guest(void *unused)
{
	wait_for_go();
	for (int i = 0; i < ROUNDS; i++) {
		void *volatile block = malloc(2);
		free(block);
	}
	return unused != NULL;
}

int main(int argc, char **argv)
{
	static _Alignas(16) char stack[1 << 16];
	int status;
	waits = strcmp(argv[argc - 1], "waits") == 0;
	free(sink = malloc(1));
	if (strcmp(argv[argc - 1], "other-name") == 0)
		REQUIRE(__clone(in_guest, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) > 0);
	else
		REQUIRE(clone(in_guest, stack + sizeof stack, CLONE_VM | CLONE_SETTLS | SIGCHLD, NULL, NULL,
			      __builtin_thread_pointer(), NULL) > 0);
	if (waits)
		dprintf(STDOUT_FILENO, "READY\n");
	in_host();
	return wait(&status) < 0 || status != 0;
}
#endif
