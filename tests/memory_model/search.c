#include "tests/memory_model/search.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "tests/memory_model/memory.h"

enum { STACK_BYTES = 256 << 10, MAX_CHOICES = 1 << 12, MAX_SAVED_BYTES = 1 << 20 };

int search_thread = MODEL_NO_THREAD;

static struct {
	ucontext_t context;
	enum { READY, WAITING, NAPPING, ENDED } state;
	const void *awaited;
} threads[MODEL_THREADS];

static ucontext_t scheduler;
static _Alignas(16) char stacks[MODEL_THREADS][STACK_BYTES];
static const struct scenario *running;
static size_t run_count;
static uintptr_t heap_start;

/* A run repeats the choices of the previous one up to `planned`, and then makes the usual ones. */
static struct {
	struct choice {
		unsigned taken, count;
	} items[MAX_CHOICES];
	size_t made, planned;
	unsigned unusual;
} choices;

static struct {
	struct {
		char *address, value;
	} items[MAX_SAVED_BYTES];
	size_t count;
} saved;

void model_fail(const char *reason)
{
	printf("run %zu, thread %d: %s\n", run_count, search_thread, reason);
	fflush(stdout);
	_exit(MODEL_FAILURE_STATUS);
}

static unsigned choose(unsigned count)
{
	if (count == 1)
		return 0;
	if (choices.made == MAX_CHOICES)
		model_fail("a thread never ends");
	if (choices.made >= choices.planned)
		choices.items[choices.made] = (struct choice){ 0, count };
	if (choices.items[choices.made].count != count)
		abort(); /* The scenario does not repeat itself. */
	return choices.items[choices.made++].taken;
}

unsigned search_choose(unsigned count)
{
	unsigned taken = choose(choices.unusual < running->unusual_choices ? count : 1);
	choices.unusual += taken != 0;
	return taken;
}

static bool plan_next_run(void)
{
	for (choices.planned = choices.made; choices.planned; choices.planned--)
		if (++choices.items[choices.planned - 1].taken < choices.items[choices.planned - 1].count)
			return true;
	return false;
}

static unsigned list_others(unsigned state, int *found)
{
	unsigned count = 0;
	for (int i = 0; i < MODEL_THREADS; i++)
		if (i != search_thread && threads[i].state == state)
			found[count++] = i;
	return count;
}

static void give_way(void)
{
	swapcontext(&threads[search_thread].context, &scheduler);
}

void search_offer_turn(void)
{
	int others[MODEL_THREADS];
	if (list_others(READY, others) && search_choose(2))
		give_way();
}

static bool is_on_stack(const void *address)
{
	return (uintptr_t)address - (uintptr_t)stacks < sizeof stacks;
}

bool search_watches(const void *address)
{
	bool is_in_heap = (uintptr_t)address >= heap_start && (uintptr_t)address < (uintptr_t)sbrk(0);
	return search_thread != MODEL_NO_THREAD && !is_on_stack(address) && !is_in_heap;
}

void search_save(const void *address, size_t bytes)
{
	if (bytes > MAX_SAVED_BYTES - saved.count)
		abort();
	for (char *at = (char *)address; bytes--; at++, saved.count++) {
		saved.items[saved.count].address = at;
		saved.items[saved.count].value = *at;
	}
}

void model_wait(const _Atomic uint32_t *word, uint32_t expected)
{
	search_offer_turn();
	if (!is_on_stack(word) && *word != expected)
		return;
	threads[search_thread].state = is_on_stack(word) ? NAPPING : WAITING;
	threads[search_thread].awaited = word;
	give_way();
}

void model_wake(const _Atomic uint32_t *word)
{
	for (int i = 0; i < MODEL_THREADS; i++)
		if (threads[i].state == WAITING && threads[i].awaited == word)
			threads[i].state = READY;
}

static void start_thread(void)
{
	running->threads[search_thread]();
	threads[search_thread].state = ENDED;
}

static void prepare_thread(int i)
{
	getcontext(&threads[i].context);
	threads[i].context.uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_BYTES };
	threads[i].context.uc_link = &scheduler;
	makecontext(&threads[i].context, start_thread, 0);
	threads[i].state = running->threads[i] ? READY : ENDED;
}

/* Whenever a thread stops, each of the others is tried as the next. */
static bool run_next_thread(void)
{
	int found[MODEL_THREADS];
	unsigned count = list_others(READY, found);
	search_thread = MODEL_NO_THREAD;
	if (!count && !(count = list_others(NAPPING, found)))
		return false;
	search_thread = found[choose(count)];
	threads[search_thread].state = READY;
	swapcontext(&scheduler, &threads[search_thread].context);
	return true;
}

static void run_once(void)
{
	run_count++;
	choices.made = choices.unusual = 0;
	memory_reset();
	for (int i = 0; i < MODEL_THREADS; i++)
		prepare_thread(i);
	while (run_next_thread())
		;
	int found[MODEL_THREADS];
	if (list_others(WAITING, found))
		model_fail("a thread sleeps for good");
	for (; saved.count; saved.count--)
		*saved.items[saved.count - 1].address = saved.items[saved.count - 1].value;
}

size_t model_check(const struct scenario *scenario)
{
	extern char end[];
	heap_start = (uintptr_t)end;
	mallopt(M_MMAP_MAX, 0); /* Large blocks must be in the heap too. */
	running = scenario;
	do
		run_once();
	while (plan_next_run());
	return run_count;
}
