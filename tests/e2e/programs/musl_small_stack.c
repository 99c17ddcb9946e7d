/* Its only thread has the smallest stack that musl gives, and spends its time in the allocator's system calls. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile kept;

static void *churn(void *argument)
{
	for (;;)
		free(kept = malloc(400000));
	return argument;
}

int main(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
	pthread_create(&thread, &attributes, churn, NULL);
	puts("READY");
	fflush(stdout);
	pthread_exit(NULL);
}
