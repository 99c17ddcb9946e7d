#include "analyze/replay/player/workers.h"

#include <pthread.h>

#include "analyze/replay/player/calls.h"
#include "analyze/replay/player/gate.h"
#include "analyze/replay/player/stopwatch.h"
#include "analyze/replay/player/system.h"

enum { STACK_BYTES = 512 << 10, CACHE_LINE_PAIR_BYTES = 128 };

struct worker {
	_Alignas(CACHE_LINE_PAIR_BYTES) _Atomic uint32_t batch_ready; /* A gate. */
	bool has_thread, has_predecessor;
	pthread_t predecessor;
	struct part part;
};

static struct mailbox *mailbox;
static struct worker *workers;
static _Atomic uint32_t batch_done; /* A gate. */
static pthread_attr_t attributes;

void workers_init(struct mailbox *shared)
{
	mailbox = shared;
	workers = system_map(mailbox->worker_count * sizeof *workers);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
}

static void *work(void *argument);

static void start_thread(struct worker *worker)
{
	pthread_t thread;
	if (pthread_create(&thread, &attributes, work, worker) != 0)
		system_fail("the replay cannot start up to %u threads (see ulimit -u and -v)", mailbox->worker_count);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	/* The allocator takes back the old thread's cache and arena before the new one asks for its own. */
	if (worker->has_predecessor)
		pthread_join(worker->predecessor, NULL);
	while (!calls_play(&worker->part)) {
		worker->batch_ready = GATE_ARRIVAL;
		gate_arrive(&batch_done);
		gate_sleep(&worker->batch_ready);
	}
	worker->predecessor = pthread_self();
	worker->has_predecessor = true;
	start_thread(worker);
	return NULL;
}

static void wake(struct worker *worker)
{
	if (worker->has_thread) {
		gate_arrive(&worker->batch_ready);
	} else {
		worker->has_thread = true;
		start_thread(worker);
	}
}

static void move_totals(struct player_totals *from, struct player_totals *to)
{
	to->allocations += from->allocations;
	to->cpu_ns += from->cpu_ns;
	for (size_t i = 0; i < CATEGORIES; i++)
		to->category_ns[i] += from->category_ns[i];
	*from = (struct player_totals){ 0 };
}

void workers_play_batch(void)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	bool main_plays = false;
	batch_done = mailbox->start_count * GATE_ARRIVAL;
	for (uint32_t i = 0; i < mailbox->start_count; i++) {
		struct start start = mailbox->starts[i];
		workers[start.worker].part.next = start.entry;
		if (start.worker == MAIN_WORKER)
			main_plays = true;
		else
			wake(&workers[start.worker]);
	}
	if (main_plays) {
		calls_play(&workers[MAIN_WORKER].part);
		gate_arrive(&batch_done);
	}
	gate_sleep(&batch_done);
	mailbox->totals.elapsed_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	for (uint32_t i = 0; i < mailbox->start_count; i++)
		move_totals(&workers[mailbox->starts[i].worker].part.totals, &mailbox->totals);
}
