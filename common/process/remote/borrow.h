/* Borrows one thread of another process to make calls in it, while the others run.
 *
 * The calls run on a stack of their own, with signals held back. Giving the thread back restores its registers, vector
 * state, errno, dlerror state and signal mask, and a blocked system call goes on. The thread does all this by itself if
 * we die at any point. Signals to our own process are held back as well, so that it is not stopped meanwhile. */
#pragma once

#include "common/process/remote/borrow_call.h"

/* On success, borrow_end() must follow. On failure the process is as it was. */
bool borrow_begin(struct borrowed *borrowed, const struct target *target, const struct search_options *options,
		  struct error *err);
void borrow_end(struct borrowed *borrowed);

/* Has the blocked system call end with EINTR, for a caller that knows that the program expects it. */
void borrow_interrupt_blocked_call(struct borrowed *borrowed);
