/* What a signal would do to real children with different masks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process/signal_fate.h"
#include "common/process/threads.h"

static int ready[2];

static sigset_t mask(int how, int number)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, number);
	pthread_sigmask(how, &set, NULL);
	return set;
}

static void say_ready(void)
{
	close(ready[1]);
}

static void *sleep_for_ever(void *argument)
{
	for (;;)
		pause();
	return argument;
}

static void blocks(void)
{
	mask(SIG_BLOCK, SIGTERM);
	say_ready();
}

static void blocks_for_a_moment(void)
{
	blocks();
	usleep(3000);
	mask(SIG_UNBLOCK, SIGTERM);
}

static void waits(void)
{
	sigset_t set = mask(SIG_BLOCK, SIGTERM);
	say_ready();
	sigwaitinfo(&set, NULL);
}

static void polls(void)
{
	sigset_t set = mask(SIG_BLOCK, SIGTERM);
	say_ready();
	for (;;)
		sigtimedwait(&set, NULL, &(struct timespec){ .tv_nsec = 1000000 });
}

static void *wait_in_thread(void *argument)
{
	waits();
	return argument;
}

static void only_another_thread_waits(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, wait_in_thread, NULL);
}

static pid_t start(void (*prepare)(void))
{
	assert_int_equal(pipe(ready), 0);
	pid_t child = fork();
	if (!child) {
		prepare();
		sleep_for_ever(NULL);
	}
	char byte;
	close(ready[1]);
	assert_int_equal(read(ready[0], &byte, 1), 0);
	close(ready[0]);
	return child;
}

static void end(pid_t child)
{
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

static void blocked_signal_ends_nothing(void **state)
{
	(void)state;
	pid_t child = start(blocks);
	bool by_blocked = signal_would_end_process(child, SIGTERM), by_other = signal_would_end_process(child, SIGUSR1);
	end(child);
	assert_false(by_blocked);
	assert_true(by_other);
}

static void awaited_signal_ends_nothing(void **state)
{
	(void)state;
	pid_t child = start(waits);
	for (struct thread_sleep sleep; !thread_sleep_read(child, &sleep) || sleep.call.number != SYS_rt_sigtimedwait;)
		usleep(1000);
	bool by_awaited = signal_would_end_process(child, SIGTERM), by_other = signal_would_end_process(child, SIGUSR1);
	end(child);
	assert_false(by_awaited);
	assert_true(by_other);
}

static void first_thread_takes_a_signal_that_another_waits_for(void **state)
{
	(void)state;
	pid_t child = start(only_another_thread_waits);
	bool would_end = signal_would_end_process(child, SIGTERM);
	end(child);
	assert_true(would_end);
}

/* On a busy machine the moment may last too long, so there are several tries. */
static void signal_that_is_blocked_for_a_moment_ends_the_process(void **state)
{
	(void)state;
	bool would_end = false;
	for (int tries = 0; tries < 20 && !would_end; tries++) {
		pid_t child = start(blocks_for_a_moment);
		would_end = signal_would_end_process(child, SIGTERM);
		end(child);
	}
	assert_true(would_end);
}

/* Likewise, the child may wait for a processor all the while. */
static void signal_that_is_polled_for_ends_nothing(void **state)
{
	(void)state;
	pid_t child = start(polls);
	int mistakes = 0;
	for (int i = 0; i < 50; i++)
		mistakes += signal_would_end_process(child, SIGTERM);
	end(child);
	assert_in_range(mistakes, 0, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(blocked_signal_ends_nothing),
		cmocka_unit_test(awaited_signal_ends_nothing),
		cmocka_unit_test(first_thread_takes_a_signal_that_another_waits_for),
		cmocka_unit_test(signal_that_is_polled_for_ends_nothing),
		cmocka_unit_test(signal_that_is_blocked_for_a_moment_ends_the_process),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
