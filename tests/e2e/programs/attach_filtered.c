/* Usage: attach_filtered kill|deny|thread NUMBER...
 * Has a seccomp filter kill for these system calls, or fail them. With `thread`, only a second thread has the filter
 * that kills. When the stop file appears, each thread allocates. Right answer: in_thread 1 call, 3001 bytes leaked. */
#include "attach_common.h"
#include "call_filter.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static char **numbers;
static pthread_barrier_t barrier;

static void filter_call(unsigned number, unsigned action)
{
	const struct sock_fprog *program = CALL_FILTER(number, action);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0);
}

static void filter_calls(unsigned action)
{
	for (char **number = numbers; *number; number++)
		filter_call(strtoul(*number, NULL, 10), action);
}

KEEP static void *in_thread(void *unused)
{
	sink = malloc(1);
	filter_calls(SECCOMP_RET_KILL_PROCESS);
	pthread_barrier_wait(&barrier);
	wait_for_stop();
	sink = malloc(3001);
	return unused;
}

int main(int argc, char **argv)
{
	REQUIRE(argc > 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	numbers = argv + 2;
	sink = malloc(1);
	pthread_t thread;
	bool has_thread = strcmp(argv[1], "thread") == 0;
	if (has_thread) {
		pthread_barrier_init(&barrier, NULL, 2);
		REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0);
		pthread_barrier_wait(&barrier);
		/* As many filters as the other thread has, but not the same. */
		filter_call(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
	} else {
		filter_calls(strcmp(argv[1], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
	}
	say("READY\n");
	wait_for_stop();
	if (has_thread)
		pthread_join(thread, NULL);
	return at_stop();
}
