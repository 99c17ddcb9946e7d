/* Usage: many_cores [prctl|syscall|early|switch]. 16 threads trade small blocks, and whichever gets the baton holds a
 * large one for a moment. No two large blocks are ever live together, and only the baton says so: their addresses
 * differ. Right answer: trade 640000 calls / 0 leaked, leak 640 / 6400, and a peak of 100000 under hold.
 *
 * It prints READY and starts at the end of its input. Then it prints how often it took the baton, and whether tickets
 * were ever times. With `switch`, it keeps changing between count and times, as the collector may. With another
 * argument, threads have the kernel kill them for reading the cycle counter: half way through, in one of two ways, or
 * before READY. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/protocol/wire.h"
#include "sites.h"

enum { THREADS = 16, ROUNDS = 40000, SLOTS = 64, LEAK_EVERY = 1000, SWITCH_EVERY = 4000, HELD_BYTES = 100000 };

static void *_Atomic slots[SLOTS];
static atomic_bool baton, saw_times;
static long holds;
static const char *mode = "";
static struct wire_header *header;

LEAKS(leak, 10)
LEAKS(trade, 40)
LEAKS(hold, HELD_BYTES)

static struct wire_header *find_header(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	REQUIRE(maps);
	char line[1024];
	uintptr_t start = 0;
	while (!start && fgets(line, sizeof line, maps))
		if (strstr(line, "memfd:heaptrack") && strstr(line, " 00000000 "))
			start = strtoul(line, NULL, 16);
	fclose(maps);
	REQUIRE(start);
	return (struct wire_header *)start;
}

static void *work(void *argument)
{
	unsigned seed = (uintptr_t)argument;
	for (int i = 0; i < ROUNDS; i++) {
		if (i == ROUNDS / 2 && strcmp(mode, "prctl") == 0)
			prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
		if (i == ROUNDS / 2 && strcmp(mode, "syscall") == 0)
			syscall(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
		if (i % SWITCH_EVERY == 0 && strcmp(mode, "switch") == 0 && (header->flags & WIRE_MAY_TIME))
			header->wants_times = i / SWITCH_EVERY % 2;
		trade();
		if (!saw_times && (header->clock & WIRE_CLOCK_TIMED))
			saw_times = true;
		free(atomic_exchange(&slots[rand_r(&seed) % SLOTS], sink));
		if (i % LEAK_EVERY == 0)
			leak();
		if (!atomic_exchange(&baton, true)) {
			hold();
			free(sink);
			holds++;
			baton = false;
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		mode = argv[1];
	if (strcmp(mode, "early") == 0)
		prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
	puts("READY");
	fflush(stdout);
	while (getchar() != EOF)
		;
	header = find_header();
	while ((header->flags & WIRE_MAY_TIME) && !header->wants_times && getenv("HEAPTRACK_MANY_CORES"))
		usleep(1000);
	pthread_t threads[THREADS];
	for (uintptr_t i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < SLOTS; i++)
		free(slots[i]);
	printf("%ld %s\n", holds, saw_times ? "times" : "count");
	return 0;
}
