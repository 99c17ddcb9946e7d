/* Borrows one thread of another process to make calls in it, while the others run.
 *
 * The calls run on a stack of their own, with signals held back. Giving the thread back restores its registers, vector
 * state, errno, dlerror state and signal mask, and a blocked system call goes on. The thread does all this by itself if
 * we die at any point. Signals to our own process are held back as well, so that it is not stopped meanwhile. */
#pragma once

#include <signal.h>

#include "common/process/remote/search.h"
#include "common/process/remote/stub_slot.h"

enum { BORROW_SCRATCH_BYTES = 128 * 1024 };

struct borrowed {
	const struct target *target;
	struct found_thread thread;
	uint64_t scratch; /* Memory in the target for the caller's use, gone when the thread is given back. */
	uint64_t held_ns; /* Set when it is given back. */

	struct registers original;
	uint64_t signal_mask, mask_meanwhile;
	int announcement; /* The signal with which functions announce their return, or 0. */
	bool sleep_forgotten, parked;
	struct stub_slot slot;
	struct stub_state state;
	uint64_t state_address;
	sigset_t own_signal_mask;
};

struct remote_call {
	uint64_t function, arguments[6];
	/* The function may be dropped while it waits for its first lock of the loader, as it has done nothing yet. */
	bool starts_with_loader_lock;
	/* If set: when the function fails to open the path at this address, it gets the guarded descriptor and owns it.
	 */
	uint64_t stand_in_path;
};

/* On success, borrow_end() must follow. On failure the process is as it was. */
bool borrow_begin(struct borrowed *borrowed, const struct target *target, const struct search_options *options,
		  struct error *err);
void borrow_end(struct borrowed *borrowed);

bool borrow_call(struct borrowed *borrowed, const struct remote_call *call, uint64_t *result, struct error *err);

/* The result is the kernel's: a negative errno for failure. */
bool borrow_system_call(struct borrowed *borrowed, const struct system_call *call, long *result, struct error *err);

/* Copies text to the start of the scratch memory. */
bool borrow_put_text(struct borrowed *borrowed, const char *text, struct error *err);

/* The thread closes this descriptor when it is given back, or if we die. There is one at a time; -1 is none. */
void borrow_guard_fd(struct borrowed *borrowed, int fd);

/* Has the blocked system call end with EINTR, for a caller that knows that the program expects it. */
void borrow_interrupt_blocked_call(struct borrowed *borrowed);
