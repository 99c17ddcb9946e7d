// build: -pthread
/* Makes more sizes and thread names than the collector keeps, with the peak and a mark early on. */
#define _GNU_SOURCE
#include <heaptrack_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define SITE __attribute__((noipa)) static void

enum { ROUNDS = 5000, SIZES_PER_ROUND = 80 };

static void *volatile sink, *volatile held[ROUNDS];

SITE pass_through(size_t size)
{
	sink = malloc(size);
	free(sink);
}

SITE hold(long round)
{
	held[round] = malloc(1000 + round);
}

SITE spike(void)
{
	sink = malloc(50000000);
	free(sink);
}

static void *serve(void *argument)
{
	long round = (long)argument;
	char name[16];
	snprintf(name, sizeof name, "request-%hu", (unsigned short)round);
	pthread_setname_np(pthread_self(), name);
	for (long i = 0; i < SIZES_PER_ROUND; i++)
		pass_through(1 + (round * SIZES_PER_ROUND + i) % 100000);
	if (round % 10 == 0)
		hold(round);
	if (round % 20 == 0 && round >= ROUNDS / 2)
		free(held[round - ROUNDS / 2 + ROUNDS / 2 % 20]);
	return NULL;
}

int main(void)
{
	for (long round = 0; round < ROUNDS; round++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, serve, (void *)round) != 0 || pthread_join(thread, NULL) != 0)
			return 1;
		if (round == 100)
			spike();
		if (round == ROUNDS / 2)
			heaptrack_mark("half");
	}
	return 0;
}
