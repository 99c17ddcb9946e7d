#include "preload/hooks/leak_search.h"

#include <sys/prctl.h>

#include "preload/hooks/allocation.h"
#include "preload/record/modules.h"
#include "preload/unwind/musl/missing_tables.h"

enum {
	/* Time during which the collector has the thread stopped does not count. */
	NAP_MS = 100,
	MOST_NAPS = 300,
	/* A program that takes its own signals from a descriptor survives them, and may send many. */
	MOST_SIGNAL_SEARCHES = 3,
};

static bool describe_caller(struct sender *sender, const struct call_frame *frame, unsigned further_frames,
			    struct wire_leak_search *search)
{
	while (!slow_walk_to_caller(&sender->walk, frame, further_frames))
		if (!modules_clear_obstacle(sender))
			return false;
	search->thread_pointer = machine_thread_pointer();
	search->stack_pointer = sender->walk.registers[REGISTER_SP];
	for (size_t i = 0; i < ARRAY_LENGTH(preserved_registers); i++)
		search->preserved[i] = sender->walk.registers[preserved_registers[i]];
	return true;
}

static void describe_program(struct sender *sender, const struct call_frame *frame, unsigned further_frames,
			     struct wire_leak_search *search)
{
	/* In musl the last thread calls exit from pthread_exit, whose large frame is full of old pointers too. */
	if (describe_caller(sender, frame, further_frames, search) && LIBC_IS_MUSL && further_frames &&
	    missing_tables_is_in_musl(sender->walk.registers[REGISTER_PC]))
		describe_caller(sender, frame, further_frames + 1, search);
}

bool leak_search_is_wanted(void)
{
	return (recording_inheritance.flags & WIRE_FIND_LEAKS) && recording_is_of_this_process();
}

static NOINLINE void hold(const struct call_frame *frame, unsigned further_frames, bool may_survive)
{
	struct sender *sender = leak_search_is_wanted() ? recorder_enter(frame) : NULL;
	if (!sender)
		return;
	struct wire_header *header = sender->lane.header;
	struct wire_leak_search *search = &header->leak_search;
	uint32_t state = WIRE_SEARCH_NOT_YET;
	/* Of several threads that exit at once, one asks and all wait. */
	bool asks = atomic_compare_exchange_strong(&search->state, &state, WIRE_SEARCH_CLAIMED);
	if (asks) {
		describe_program(sender, frame, further_frames, search);
		if (search->tracer)
			SYSCALL(SYS_prctl, PR_SET_PTRACER, search->tracer);
		search->state = WIRE_SEARCH_WANTED;
		lane_wake_collector(header);
	}
	for (int naps = 0; (state = search->state) >= WIRE_SEARCH_CLAIMED && wire_is_open(header) && naps < MOST_NAPS;
	     naps++)
		system_wait(&search->state, state, NAP_MS);
	if (asks && may_survive && state == WIRE_SEARCH_DONE)
		search->state = WIRE_SEARCH_NOT_YET;
	sender_release(sender);
}

void leak_search_hold(const struct call_frame *frame)
{
	hold(frame, 0, false);
}

void leak_search_hold_for_signal(const struct call_frame *frame, bool is_blocked)
{
	/* Those that are blocked must not use up the searches of one that ends the process at once. */
	static _Atomic unsigned searches[2];
	if (leak_search_is_wanted() && searches[is_blocked]++ < MOST_SIGNAL_SEARCHES)
		hold(frame, 0, true);
}

void leak_search_hold_in_handler(const struct call_frame *frame)
{
	hold(frame, LIBC_EXIT_FRAMES, false);
}
