/* Makes calls in a thread that borrow.h has taken. Between two calls the thread is parked: it is stopped on entering a
 * harmless system call in the stub, from where it would find its own way back to the program. */
#pragma once

#include "common/process/remote/takeover.h"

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
