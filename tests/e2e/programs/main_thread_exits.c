/* The main thread leaves by pthread_exit, and only then does another thread touch 64 MB. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_t main_thread;
static void *volatile kept;

static void *touch(void *unused)
{
	pthread_join(main_thread, NULL);
	kept = malloc(64000000);
	memset(kept, 1, 64000000);
	exit(unused != NULL);
}

int main(void)
{
	pthread_t thread;
	main_thread = pthread_self();
	pthread_create(&thread, NULL, touch, NULL);
	pthread_exit(NULL);
}
