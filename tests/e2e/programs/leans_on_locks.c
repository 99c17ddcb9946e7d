/* Usage: leans_on_locks jump|overflow|same-pid. Does what could leave one of the library's locks in a bad state. Prints
 * OK if nothing came of it. */
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

static sigjmp_buf target;

OWN_FRAME void churn(int count)
{
	while (count--) {
		void *volatile block = malloc(40);
		free(block);
	}
}

static void jump_back(int number)
{
	siglongjmp(target, number);
}

static long writes_so_far(void)
{
	char text[512] = "";
	int fd = open("/proc/self/io", O_RDONLY);
	REQUIRE(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
	return atol(strstr(text, "syscw:") + strlen("syscw:"));
}

static long writes_for_churn(void)
{
	long before = writes_so_far();
	churn(50000);
	return writes_so_far() - before;
}

/* Calls must be sent in batches as before. A hook that was left is noticed within some hundred calls. */
static void jump_out_of_hooks(void)
{
	long usual_writes = writes_for_churn();
	signal(SIGALRM, jump_back);
	for (int round = 0; round < 100; round++) {
		if (!sigsetjmp(target, 1)) {
			setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 }, NULL);
			for (;;)
				churn(1000);
		}
		churn(1000);
	}
	REQUIRE(writes_for_churn() < 10 * usual_writes + 1000);
}

OWN_FRAME void churn_with_room(const char *stack_end, size_t room_bytes)
{
	char *volatile filler = alloca((char *)__builtin_frame_address(0) - stack_end - room_bytes);
	churn(3000);
	(void)filler;
}

static void *overflow_at_each_depth(void *stack_end)
{
	static char handler_stack[1 << 16];
	sigaltstack(&(stack_t){ .ss_sp = handler_stack, .ss_size = sizeof handler_stack }, NULL);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = jump_back, .sa_flags = SA_ONSTACK }, NULL);
	for (volatile size_t room_bytes = 2048; room_bytes > 64; room_bytes -= 16) {
		/* This fills the thread's cache, so that no jump leaves glibc's own lock held. */
		churn(1000);
		if (!sigsetjmp(target, 1))
			churn_with_room(stack_end, room_bytes);
	}
	return NULL;
}

static void overflow(void)
{
	enum { GUARD_BYTES = 1 << 16, STACK_BYTES = 1 << 18 };
	char *guard = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t attributes;
	pthread_t thread;
	REQUIRE(mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) == 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, guard + GUARD_BYTES, STACK_BYTES);
	REQUIRE(pthread_create(&thread, &attributes, overflow_at_each_depth, guard + GUARD_BYTES) == 0);
	pthread_join(thread, NULL);
}

static void *churn_for_ever(void *argument)
{
	for (;;)
		churn(100);
	return argument;
}

/* As process 1, forks children that are process 1 of namespaces of their own. */
static void fork_with_same_pid(void)
{
	int own_namespace = open("/proc/self/ns/pid", O_RDONLY), status;
	REQUIRE(getpid() == 1);
	for (int i = 0; i < 3; i++)
		pthread_create(&(pthread_t){ 0 }, NULL, churn_for_ever, NULL);
	for (int i = 0; i < 30; i++) {
		REQUIRE(setns(own_namespace, CLONE_NEWPID) == 0 && unshare(CLONE_NEWPID) == 0);
		if (fork() == 0)
			_exit(0);
		REQUIRE(wait(&status) > 0 && status == 0);
	}
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	if (strcmp(argv[1], "jump") == 0)
		jump_out_of_hooks();
	else if (strcmp(argv[1], "overflow") == 0)
		overflow();
	else
		fork_with_same_pid();
	puts("OK");
	return 0;
}
