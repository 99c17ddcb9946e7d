/* Usage: attach_stuck MODE. Until the stop file appears, a thread is where it cannot be borrowed or stopped. */
#include "attach_common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

enum { TRANSFER_BYTES = 1 << 20 };

static void stay(void)
{
	say("READY\n");
	wait_for_stop();
}

static int stay_in_callback(struct dl_phdr_info *info, size_t size, void *unused)
{
	stay();
	return info && size && !unused;
}

static void in_dl_iterate_phdr(void)
{
	dl_iterate_phdr(stay_in_callback, NULL);
}

static void *load(void *unused)
{
	setenv("STUCK", "1", 1);
	REQUIRE(dlopen("./attach_plugin.so", RTLD_NOW));
	return unused;
}

static void in_constructor(void)
{
	load(NULL);
}

/* The main thread is at a safe point, but could never get the loader's lock. */
static void beside_constructor(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, load, NULL);
	pthread_join(thread, NULL);
	REQUIRE(dlopen("./attach_plugin.so", RTLD_NOW));
}

static void *iterate(void *unused)
{
	in_dl_iterate_phdr();
	return unused;
}

/* Here dlopen would get its first lock, and then hang on the second. */
static void beside_dl_iterate_phdr(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, iterate, NULL);
	pthread_join(thread, NULL);
}

static void in_fork(void)
{
	pthread_atfork(stay, NULL, NULL);
	if (fork() == 0)
		_exit(0);
}

/* Returns a pipe that a child begins to drain when the stop file appears. */
static int stalled_pipe(void)
{
	static char bytes[TRANSFER_BYTES];
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	if (fork() != 0)
		return ends[1];
	close(ends[1]);
	wait_for_stop();
	while (read(ends[0], bytes, sizeof bytes) > 0)
		;
	_exit(0);
}

/* malloc_stats prints while it holds the arena's lock. */
static void in_allocator(void)
{
	static char filling[TRANSFER_BYTES];
	int fd = stalled_pipe();
	REQUIRE(write(fd, filling, fcntl(fd, F_GETPIPE_SZ)) > 0 && dup2(fd, STDERR_FILENO) >= 0);
	say("READY\n");
	malloc_stats();
}

static void stay_in_handler(int signal)
{
	sigaction(signal, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	stay();
}

static void in_handler_above_allocator(void)
{
	int ends[2];
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = stay_in_handler }, NULL);
	REQUIRE(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
	malloc_stats();
}

static volatile sig_atomic_t has_stayed;

static void stay_once(int signal)
{
	stay_in_handler(signal);
	has_stayed = true;
}

/* With an allocator built in, the loop could be part of it. */
static void in_handler_above_own_code(void)
{
	sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = stay_once }, NULL);
	REQUIRE(setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 20000 }, NULL) == 0);
	while (!has_stayed)
		;
}

static void in_recvmmsg(void)
{
	int ends[2];
	struct mmsghdr messages[2] = { 0 };
	sink = malloc(100);
	REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && write(ends[1], "", 1) == 1);
	if (fork() == 0) {
		wait_for_stop();
		_exit(write(ends[1], "", 1) != 1);
	}
	say("READY\n");
	REQUIRE(recvmmsg(ends[0], messages, 2, 0, NULL) == 2);
}

static void *lock_arena(void *argument)
{
	in_allocator();
	return argument;
}

/* This thread is at a safe point, but the only arena is locked. */
static void beside_allocator(void)
{
	pthread_t thread;
	mallopt(M_ARENA_MAX, 1);
	pthread_create(&thread, NULL, lock_arena, NULL);
	pthread_join(thread, NULL);
}

static void on_timer(int signal)
{
	(void)signal;
}

static void wait_on_coroutine(void)
{
	say("READY\n");
	wait_for_stop();
}

static void on_timed_coroutine(void)
{
	static char stack[65536];
	static ucontext_t first, second;
	signal(SIGALRM, on_timer);
	getcontext(&second);
	second.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
	second.uc_link = &first;
	makecontext(&second, wait_on_coroutine, 0);
	swapcontext(&first, &second);
}

static _Atomic unsigned rounds;
static _Atomic bool has_vforked_enough;

static int wait_for_rounds(void *unused)
{
	for (unsigned enough = rounds + 10; rounds < enough;)
		usleep(1000);
	return unused != NULL;
}

static void *vfork_until_stop(void *unused)
{
	static char stack[65536];
	while (!told_to_stop()) {
		pid_t child = clone(wait_for_rounds, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
		REQUIRE(child > 0 && waitpid(child, NULL, 0) == child);
	}
	has_vforked_enough = true;
	return unused;
}

/* The other thread cannot stop until its child ends, which takes this thread to run. */
static void beside_vfork(void)
{
	pthread_t thread;
	sink = malloc(100);
	pthread_create(&thread, NULL, vfork_until_stop, NULL);
	say("READY\n");
	for (; !has_vforked_enough; rounds++)
		usleep(5000);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "dl_iterate_phdr", in_dl_iterate_phdr },
		{ "constructor", in_constructor },
		{ "beside_constructor", beside_constructor },
		{ "beside_dl_iterate_phdr", beside_dl_iterate_phdr },
		{ "fork", in_fork },
		{ "allocator", in_allocator },
		{ "handler", in_handler_above_allocator },
		{ "handler_above_own_code", in_handler_above_own_code },
		{ "recvmmsg", in_recvmmsg },
		{ "coroutine", on_timed_coroutine },
		{ "beside_allocator", beside_allocator },
		{ "beside_vfork", beside_vfork },
		{ 0 },
	};
	REQUIRE(argc == 2);
	run_mode(modes, argv);
	return at_stop();
}
