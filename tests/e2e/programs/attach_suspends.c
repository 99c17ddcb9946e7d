/* Usage: attach_suspends MODE. As under a garbage collector, the main thread is suspended in a signal handler while it
 * has the allocator's lock, and it goes on only with the help of the one thread that can be borrowed. That help is
 * asked for once the borrowed thread waits for a lock. In the modes `unsignalled` and `slow` there is no handler. In
 * `slow` no help is needed either, and the borrowed thread must not come back before the lock is free.
 *
 * With -DLIBRARY, this is an allocator that must not be entered twice by one thread. Without that allocator, a third
 * thread waits for glibc's in fork, and holds the lock of pthread_atfork meanwhile. */
#include "attach_common.h"

#include <fcntl.h>
#include <fenv.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#ifdef LIBRARY
void *__libc_malloc(size_t bytes);
volatile int signal_while_locked;

void *malloc(size_t bytes)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static _Thread_local volatile bool is_inside __attribute__((tls_model("initial-exec")));
	REQUIRE(!is_inside);
	is_inside = true;
	pthread_mutex_lock(&lock);
	int signal = signal_while_locked;
	signal_while_locked = 0;
	if (signal)
		raise(signal);
	void *block = __libc_malloc(bytes);
	pthread_mutex_unlock(&lock);
	is_inside = false;
	return block;
}
#else
extern volatile int signal_while_locked __attribute__((weak));

static pthread_t helper;
static _Atomic pid_t helper_id, forker_id;
static _Atomic bool is_asked, is_suspended, is_done_alone;
static bool asks_by_signal, helper_jumps, wakes_late, is_slow, has_no_handler;
static sem_t may_go_on;
static uintptr_t helper_stack;
static sigjmp_buf way_out;

static bool waits_for_lock(pid_t id)
{
	char text[200] = "", *at;
	snprintf(text, sizeof text, "/proc/self/task/%d/syscall", id);
	int fd = open(text, O_RDONLY);
	REQUIRE(fd >= 0 && read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
	unsigned long number = strtoul(text, &at, 0), value = 0;
	for (int i = 0; i < 3; i++)
		value = strtoul(at, &at, 0);
	return number == SYS_futex && value == 2;
}

static void stand_still(int signal)
{
	sigaction(signal, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	is_suspended = true;
	while (!&signal_while_locked && !(forker_id && waits_for_lock(forker_id)))
		usleep(1000);
	say("READY\n");
	while (!waits_for_lock(helper_id) && !told_to_stop())
		usleep(1000);
	is_asked = true;
	if (asks_by_signal)
		pthread_kill(helper, SIGUSR1);
	REQUIRE((is_slow ? usleep(1000000) : sem_wait(&may_go_on)) == 0);
	is_done_alone = is_slow;
	if (wakes_late)
		usleep(200000);
}

static ssize_t stand_still_in_write(void *unused, const char *text, size_t bytes)
{
	if (!is_suspended)
		stand_still(SIGPIPE);
	return text && !unused ? (ssize_t)bytes : 0;
}

/* A collector would scan the stack from here on. */
static void acknowledge(int signal)
{
	REQUIRE(helper_stack - (uintptr_t)&signal < 1 << 20);
	sem_post(&may_go_on);
	if (helper_jumps)
		siglongjmp(way_out, 1);
}

static void wait_until_asked(void)
{
	errno = EDOM;
	REQUIRE(fesetround(FE_UPWARD) == 0);
	helper_id = (pid_t)syscall(SYS_gettid);
	while (!is_asked)
		usleep(1000);
	REQUIRE((errno == EDOM || asks_by_signal) && fegetround() == FE_UPWARD);
	REQUIRE(is_done_alone == is_slow);
}

static void *help(void *unused)
{
	helper_stack = (uintptr_t)__builtin_frame_address(0);
	sink = malloc(100);
	if (!sigsetjmp(way_out, true))
		wait_until_asked();
	if (!asks_by_signal)
		sem_post(&may_go_on);
	if (wakes_late)
		return unused;
	for (; !told_to_stop(); usleep(1000))
		free(sink = malloc(100));
	return unused;
}

static void *fork_when_suspended(void *unused)
{
	while (!is_suspended)
		usleep(1000);
	forker_id = (pid_t)syscall(SYS_gettid);
	pid_t child = fork();
	if (child == 0)
		_exit(0);
	REQUIRE(waitpid(child, NULL, 0) == child);
	return unused;
}

/* malloc_stats prints while it holds the arena's lock. */
static void suspend_in_glibc(void)
{
	int ends[2];
	pthread_t forker;
	pthread_create(&forker, NULL, fork_when_suspended, NULL);
	REQUIRE(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
	if (has_no_handler) {
		stderr = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = stand_still_in_write });
		setbuf(stderr, NULL);
	}
	malloc_stats();
	pthread_join(forker, NULL);
}

static void *do_nothing(void *unused)
{
	return unused;
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2 && sem_init(&may_go_on, 0, 0) == 0);
	helper_jumps = strcmp(argv[1], "jumps") == 0;
	asks_by_signal = helper_jumps || strcmp(argv[1], "acknowledges") == 0;
	wakes_late = strcmp(argv[1], "ends") == 0;
	is_slow = strcmp(argv[1], "slow") == 0;
	has_no_handler = is_slow || strcmp(argv[1], "unsignalled") == 0;
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = stand_still }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = acknowledge }, NULL);
	pthread_create(&helper, NULL, help, NULL);
	while (!helper_id)
		usleep(1000);
	if (&signal_while_locked) {
		signal_while_locked = SIGPIPE;
		sink = malloc(100);
	} else {
		suspend_in_glibc();
	}
	pthread_join(helper, NULL);
	wait_for_stop();
	/* This takes one of the loader's locks. */
	REQUIRE(pthread_create(&helper, NULL, do_nothing, NULL) == 0 && pthread_join(helper, NULL) == 0);
	return at_stop();
}
#endif
