/* Moves a paused thread from the program into the stub, and back. This is for the files that borrow it. */
#pragma once

#include <signal.h>

#include "common/process/remote/search.h"
#include "common/process/remote/stub_slot.h"

enum { BORROW_SCRATCH_BYTES = 128 * 1024, CALL_WAIT_MS = 5000 };

struct borrowed {
	const struct target *target;
	struct found_thread thread;
	uint64_t scratch; /* Memory in the target for the caller's use, gone when the thread is given back. */
	uint64_t held_ns; /* Complete when it is given back. */

	struct registers original;
	struct vector_state vectors;
	struct stub_frame frame;
	uint64_t signal_mask, mask_meanwhile;
	int announcement; /* The signal with which functions announce their return, or 0. */
	bool sleep_forgotten, parked;
	bool found_allocator_locked; /* A call was dropped for this reason, and a later try may succeed. */
	struct stub_slot slot;
	struct stub_state state;
	uint64_t state_address;
	sigset_t own_signal_mask;
};

/* Saves the thread's state and parks it. The first time, this places the stub and maps the stack. Later it uses them
 * again, and the stub has yet to learn the thread's errno and dlerror state. */
bool takeover_begin(struct borrowed *borrowed, struct error *err);

/* Leaves the thread paused, as the program had it. False if it could not be brought there. The stub stays. */
bool takeover_end(struct borrowed *borrowed);

/* Has a thread that is paused in a function leave it and park. */
void takeover_leave_call(struct borrowed *borrowed);

bool borrow_is_at(const struct borrowed *borrowed, enum stop stop, enum stub_place place);

/* Runs the stub's own code up to one of its system calls. */
bool borrow_run_to(struct borrowed *borrowed, enum stub_place place);

bool borrow_store_state(const struct borrowed *borrowed);

/* Always false: says why the thread no longer answers. */
bool borrow_fail_lost(const struct borrowed *borrowed, struct error *err);
