/* Looks at a real child in which a thread other than the first keeps calling exec. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process/live_thread.h"

static void *start_again(void *path)
{
	execl(path, path, "again", NULL);
	return NULL;
}

static _Noreturn void exec_from_second_thread(char *path)
{
	pthread_t thread;
	pthread_create(&thread, NULL, start_again, path);
	pthread_exit(NULL);
}

static void test_process_stays_live_while_its_first_thread_is_replaced(void **state)
{
	pid_t child = fork();
	if (!child)
		exec_from_second_thread(*state);
	int misses = 0;
	for (int i = 0; i < 20000; i++)
		misses += !process_is_live(child);
	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_int_equal(misses, 0);
	assert_false(process_is_live(child));
}

int main(int argc, char **argv)
{
	if (argc > 1)
		exec_from_second_thread(argv[0]);
	const struct CMUnitTest tests[] = { cmocka_unit_test_prestate(
		test_process_stays_live_while_its_first_thread_is_replaced, argv[0]) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
