/* Usage: random_calls SEED THREADS. Threads make random calls on shared blocks, each call under one lock, and keep a
 * simple model of the figures, which is printed as JSON. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "sites.h"

enum { SLOTS = 300, SITES = 3, CALLS = 40000, MOST_THREADS = 200 };

static struct slot {
	void *block;
	size_t size;
	int site, thread;
	long birth;
} slots[SLOTS];

static struct cost {
	long allocations, temporary, leaked, peak;
} costs[SITES];

static long latest_birth[MOST_THREADS], births, live, peak, calls_left = CALLS;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_started;
static unsigned seed;

OWN_FRAME void *site_0(void *old, size_t size)
{
	return realloc(old, size);
}

OWN_FRAME void *site_1(size_t size)
{
	return calloc(1, size);
}

OWN_FRAME void *site_2(size_t size, int depth)
{
	return depth ? site_2(size, depth - 1) : malloc(size);
}

static void model_free(struct slot *slot)
{
	if (!slot->block)
		return;
	costs[slot->site].temporary += latest_birth[slot->thread] == slot->birth;
	costs[slot->site].leaked -= (long)slot->size;
	live -= (long)slot->size;
	slot->block = NULL;
}

static void model_allocate(struct slot *slot, void *block, size_t size, int site, int thread)
{
	*slot = (struct slot){ block, size, site, thread, latest_birth[thread] = ++births };
	costs[site].allocations++;
	costs[site].leaked += (long)size;
	live += (long)size;
	for (int i = 0; live > peak && i < SITES; i++)
		costs[i].peak = costs[i].leaked;
	peak = live > peak ? live : peak;
}

static void make_call(int thread)
{
	struct slot *slot = &slots[rand_r(&seed) % (rand_r(&seed) % 2 ? SLOTS : 3)];
	size_t size = 1 + rand_r(&seed) % (rand_r(&seed) % 50 ? 500 : 300000);
	int site = rand_r(&seed) % (SITES + 2);
	void *old = slot->block;
	if (site == SITES) {
		REQUIRE(!site_0(old, SIZE_MAX / 2));
		return;
	}
	model_free(slot);
	if (site != 0)
		free(old);
	if (site < SITES)
		model_allocate(slot,
			       site == 0   ? site_0(old, size)
			       : site == 1 ? site_1(size)
					   : site_2(size, (int)size % 9),
			       size, site, thread);
}

/* Starting and ending a thread allocates too, so all calls fall between two barriers. */
static void *work(void *thread)
{
	pthread_barrier_wait(&all_started);
	for (bool more = true; more; sched_yield()) {
		pthread_mutex_lock(&lock);
		if ((more = calls_left-- > 0))
			make_call((int)(intptr_t)thread);
		pthread_mutex_unlock(&lock);
	}
	pthread_barrier_wait(&all_started);
	return NULL;
}

int main(int argc, char **argv)
{
	static char output[BUFSIZ];
	pthread_t threads[MOST_THREADS];
	REQUIRE(argc == 3 && atoi(argv[2]) <= MOST_THREADS);
	int count = atoi(argv[2]);
	seed = atoi(argv[1]);
	setbuf(stdout, output);
	pthread_barrier_init(&all_started, NULL, count);
	for (intptr_t i = 0; i < count; i++)
		REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < SITES; i++)
		printf("%s\"site_%d\": {\"allocations\": %ld, \"temporary\": %ld, \"leaked\": %ld, \"peak\": %ld}",
		       i ? ", " : "{", i, costs[i].allocations, costs[i].temporary, costs[i].leaked, costs[i].peak);
	puts("}");
	return 0;
}
