/* Usage: renames self|other. Renames its thread before each task, by itself or from a second thread. All blocks are
 * temporary. Right answer: `even` and `odd` each make 200000 calls, in task(). */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sites.h"

static pthread_t first_thread;

OWN_FRAME void task(void)
{
	for (int i = 0; i < 200; i++) {
		void *volatile block = malloc(100);
		free(block);
	}
}

static void *rename_first_thread(void *name)
{
	REQUIRE(pthread_setname_np(first_thread, name) == 0);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t helper;
	first_thread = pthread_self();
	for (int i = 0; i < 2000; i++) {
		char *name = i % 2 ? "odd" : "even";
		if (argc > 1 && strcmp(argv[1], "other") == 0)
			REQUIRE(pthread_create(&helper, NULL, rename_first_thread, name) == 0 &&
				pthread_join(helper, NULL) == 0);
		else if (i % 3 == 0)
			rename_first_thread(name);
		else if (i % 3 == 1)
			REQUIRE(syscall(SYS_prctl, PR_SET_NAME, name) == 0);
		else
			REQUIRE(prctl(PR_SET_NAME, name) == 0);
		task();
	}
	return 0;
}
