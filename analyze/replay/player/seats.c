#include "analyze/replay/player/seats.h"

#include <pthread.h>

#include "analyze/replay/player/calls.h"
#include "analyze/replay/player/gate.h"
#include "analyze/replay/player/stopwatch.h"
#include "analyze/replay/player/system.h"

enum { STACK_BYTES = 512 << 10, CACHE_LINE_PAIR_BYTES = 128 };

struct seat {
	_Alignas(CACHE_LINE_PAIR_BYTES) _Atomic uint32_t batch_ready; /* A gate. */
	bool has_thread, has_predecessor;
	pthread_t predecessor;
	struct part part;
};

static struct score *score;
static struct seat *seats;
static _Atomic uint32_t batch_done; /* A gate. */
static pthread_attr_t attributes;

void seats_init(struct score *shared)
{
	score = shared;
	seats = system_map(score->seat_count * sizeof *seats);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
}

static void *sit(void *argument);

static void start_thread(struct seat *seat)
{
	pthread_t thread;
	if (pthread_create(&thread, &attributes, sit, seat) != 0)
		system_fail("the replay cannot start up to %u threads (see ulimit -u and -v)", score->seat_count);
}

static void *sit(void *argument)
{
	struct seat *seat = argument;
	/* The allocator takes back the old thread's cache and arena before the new one asks for its own. */
	if (seat->has_predecessor)
		pthread_join(seat->predecessor, NULL);
	while (!calls_play(&seat->part)) {
		seat->batch_ready = GATE_ARRIVAL;
		gate_arrive(&batch_done);
		gate_sleep(&seat->batch_ready);
	}
	seat->predecessor = pthread_self();
	seat->has_predecessor = true;
	start_thread(seat);
	return NULL;
}

static void wake(struct seat *seat)
{
	if (seat->has_thread) {
		gate_arrive(&seat->batch_ready);
	} else {
		seat->has_thread = true;
		start_thread(seat);
	}
}

static void move_totals(struct player_totals *from, struct player_totals *to)
{
	to->allocations += from->allocations;
	to->cpu_ns += from->cpu_ns;
	for (size_t i = 0; i < ACCOUNTS; i++)
		to->account_ns[i] += from->account_ns[i];
	*from = (struct player_totals){ 0 };
}

void seats_play_batch(void)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	bool main_plays = false;
	batch_done = score->start_count * GATE_ARRIVAL;
	for (uint32_t i = 0; i < score->start_count; i++) {
		struct start start = score->starts[i];
		seats[start.seat].part.next = start.entry;
		if (start.seat == MAIN_SEAT)
			main_plays = true;
		else
			wake(&seats[start.seat]);
	}
	if (main_plays) {
		calls_play(&seats[MAIN_SEAT].part);
		gate_arrive(&batch_done);
	}
	gate_sleep(&batch_done);
	score->totals.elapsed_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	for (uint32_t i = 0; i < score->start_count; i++)
		move_totals(&seats[score->starts[i].seat].part.totals, &score->totals);
}
