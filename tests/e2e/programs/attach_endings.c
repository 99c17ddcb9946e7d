/* Ends, or seems to end, in unusual ways. Usage: MODE */
#include "attach_common.h"

#include <pthread.h>
#include <stdatomic.h>

static bool waits_in_destructor;

static void do_nothing(void)
{
}

/* C promises room for 32 handlers. */
static void fills_quick_exit(void)
{
	say("READY\n");
	wait_for_stop();
	for (int i = 0; i < 32; i++)
		REQUIRE(at_quick_exit(do_nothing) == 0);
	quick_exit(at_stop());
}

static void *sleep_for_ever(void *argument)
{
	for (;;)
		usleep(5000);
	return argument;
}

static void start_detached(void *(*run)(void *))
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_detach(thread) == 0);
}

__attribute__((destructor)) static void wait_if_asked(void)
{
	if (!waits_in_destructor)
		return;
	say("READY\n");
	wait_for_stop();
	at_stop();
}

static void in_destructor(void)
{
	start_detached(sleep_for_ever);
	waits_in_destructor = true;
	exit(3);
}

static void *pass_on(void *argument)
{
	if (told_to_stop())
		exit(at_stop());
	start_detached(pass_on);
	return argument;
}

/* Each thread starts the next and ends, so that a list of them is out of date at once. */
static void relay(void)
{
	start_detached(pass_on);
	say("READY\n");
	pthread_exit(NULL);
}

static void *take_turn(void *argument)
{
	static atomic_flag is_ending = ATOMIC_FLAG_INIT;
	usleep(50000);
	free(sink = malloc(1));
	if (told_to_stop() && !atomic_flag_test_and_set(&is_ending))
		exit(at_stop());
	start_detached(take_turn);
	return argument;
}

/* Many threads that live equally long, so that the oldest is always about to end. */
static void in_turn(void)
{
	for (int i = 0; i < 400; i++) {
		start_detached(take_turn);
		usleep(50);
	}
	say("READY\n");
	pthread_exit(NULL);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	run_mode((const struct mode[]){ { "fills_quick_exit", fills_quick_exit },
					{ "in_destructor", in_destructor },
					{ "in_turn", in_turn },
					{ "relay", relay },
					{ 0 } },
		 argv);
	return 0;
}
