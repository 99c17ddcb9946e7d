/* Usage: attach_forks MODE. Another thread forks at one of the worst moments of an attach, and the child must be able
 * to allocate and exit. The program then loses 1000 bytes, and ends with the status 7. */
#include "attach_common.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/wait.h>

static _Atomic bool wants_fork, has_forked;
static _Thread_local bool is_forking_thread;
static void (*end)(int status) = exit;

KEEP static void let_other_thread_fork(void)
{
	for (wants_fork = true; !has_forked && !is_forking_thread;)
		usleep(1000);
}

#ifdef __GLIBC__
void *__libc_calloc(size_t count, size_t item_bytes);

static _Atomic size_t list_bytes;
static _Atomic bool is_list_full;

#ifdef WATCHES_CALLOC
void *calloc(size_t count, size_t item_bytes)
{
	if (!is_list_full)
		list_bytes = count * item_bytes;
	else if (count * item_bytes == list_bytes)
		let_other_thread_fork();
	return __libc_calloc(count, item_bytes);
}
#endif

static void do_nothing(void)
{
}

/* While it adds a handler libc holds a lock, and calls calloc if its list of handlers is full. */
static void fill_list(int (*add)(void (*handler)(void)))
{
	enum { HANDLERS_IN_A_LIST = 32 };
	for (int left = HANDLERS_IN_A_LIST; left; left -= list_bytes != 0)
		REQUIRE(add(do_nothing) == 0);
	is_list_full = true;
}
#else
/* The library's constructor calls this. */
int pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	(void)before, (void)in_parent, (void)in_child;
	let_other_thread_fork();
	return 0;
}
#endif

/* Redirection changes this pointer, and then takes a while to look through the rest before it comes to libc. */
static void (*volatile watched)(void *block) = free;
static volatile char rest[1 << 20];

/* Right answer: 100 calls, none leaked. The calls of malloc are libc's own. */
KEEP static void in_child(void)
{
	for (int i = 0; i < 100; i++)
		free(sink = strdup((const char *)rest));
}

/* It never sleeps, so the main thread is borrowed if it can be. */
static void *fork_when_wanted(void *watches_pointer)
{
	is_forking_thread = true;
	uintptr_t hidden = ~(uintptr_t)watched;
	__asm__ volatile("" : "+r"(hidden));
	while (!wants_fork && !(watches_pointer && hidden != ~(uintptr_t)watched))
		;
	pid_t child = fork();
	if (child == 0) {
		in_child();
		exit(0);
	}
	has_forked = true;
	int status = -1;
	for (int naps = 0; naps < 1000 && waitpid(child, &status, WNOHANG) == 0; naps++)
		usleep(10000);
	if (status == -1)
		kill(child, SIGKILL);
	REQUIRE(status == 0);
	return NULL;
}

KEEP static void *lose(void *unused)
{
	sink = malloc(1000);
	sink = NULL;
	return unused;
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
#ifdef __GLIBC__
	if (strcmp(argv[1], "exit") == 0)
		fill_list(atexit);
	if (strcmp(argv[1], "quick_exit") == 0) {
		fill_list(at_quick_exit);
		end = quick_exit;
	}
#endif
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, fork_when_wanted, strcmp(argv[1], "redirection") ? NULL : argv) == 0);
	say("READY\n");
	wait_for_stop();
	wants_fork = true;
	REQUIRE(pthread_join(thread, NULL) == 0);
	REQUIRE(pthread_create(&thread, NULL, lose, NULL) == 0 && pthread_join(thread, NULL) == 0);
	say("OK\n");
	end(7);
}
