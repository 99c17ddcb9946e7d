/* A task from clone shares this thread's errno, and maps memory. Its calls work, so they must leave errno alone. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>

static _Alignas(16) char stack[1 << 18];
static _Atomic bool is_done;

static int map_pages(void *unused)
{
	(void)unused;
	for (int i = 0; i < 20000; i++)
		munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
	is_done = true;
	return 0;
}

int main(void)
{
	volatile int *error = &errno;
	pid_t child = clone(map_pages, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
	bool was_changed = false;
	for (int value = 0; child > 0 && !is_done; value = (value + 1) % 1000000) {
		*error = value;
		for (int i = 0; i < 100; i++)
			was_changed |= *error != value;
	}
	return waitpid(child, NULL, 0) != child || was_changed;
}
