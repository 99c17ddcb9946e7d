/* Makes calls in a thread that borrow.h has taken. Between two calls the thread is parked: it is stopped on entering a
 * harmless system call in the stub, from where it would find its own way back to the program. */
#pragma once

#include <signal.h>

#include "common/process/remote/search.h"
#include "common/process/remote/stub_slot.h"

enum { BORROW_SCRATCH_BYTES = 128 * 1024, CALL_WAIT_MS = 5000 };

struct borrowed {
	const struct target *target;
	struct found_thread thread;
	uint64_t scratch; /* Memory in the target for the caller's use, gone when the thread is given back. */
	uint64_t held_ns; /* Set when it is given back. */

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

struct remote_call {
	uint64_t function, arguments[6];
	/* The lock that the function takes before it does anything. It is dropped if it has to wait long for that. */
	enum { FIRST_LOCK_UNKNOWN, FIRST_LOCK_LOADER, FIRST_LOCK_ALLOCATOR } first_lock;
	/* If set: when the function fails to open the path at this address, it gets the guarded descriptor and owns it.
	 */
	uint64_t stand_in_path;
};

bool borrow_call(struct borrowed *borrowed, const struct remote_call *call, uint64_t *result, struct error *err);

/* The result is the kernel's: a negative errno for failure. A call for which a seccomp filter would kill
 * is not made, and gives -EPERM. */
bool borrow_system_call(struct borrowed *borrowed, const struct system_call *call, long *result, struct error *err);

/* Whether a seccomp filter of the process kills for the call, or makes it fail. */
bool borrow_is_forbidden(const struct borrowed *borrowed, const struct system_call *call);

/* Copies text to the start of the scratch memory. */
bool borrow_put_text(struct borrowed *borrowed, const char *text, struct error *err);

/* The thread closes this descriptor when it is given back, or if we die. There is one at a time; -1 is none. */
void borrow_guard_fd(struct borrowed *borrowed, int fd);

/* The rest is for borrow.c. */
bool borrow_is_at(const struct borrowed *borrowed, enum stop stop, enum stub_place place);

/* Runs the stub's own code up to one of its system calls. */
bool borrow_run_to(struct borrowed *borrowed, enum stub_place place);

bool borrow_store_state(const struct borrowed *borrowed);

/* Always false: says why the thread no longer answers. */
bool borrow_fail_lost(const struct borrowed *borrowed, struct error *err);
