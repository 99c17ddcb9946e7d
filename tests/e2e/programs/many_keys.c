/* Takes so many thread-specific keys that the C library allocates room for the next one in each thread that sets it.
 * With an argument, it waits for its input in between.
 * Right answer: in_thread has 4 calls and leaks 400 bytes, and nothing else is allocated in the threads. */
#include <pthread.h>
#include <unistd.h>

#include "sites.h"

OWN_FRAME void *in_thread(void *unused)
{
	sink = malloc(100);
	return unused;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < 40; i++)
		REQUIRE(pthread_key_create(&(pthread_key_t){ 0 }, NULL) == 0);
	REQUIRE(argc == 1 || read(0, argv[1], 1) == 0);
	for (int i = 0; i < 4; i++) {
		pthread_t thread;
		REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
	}
	return 0;
}
