/* Gets Ruby code run in another process. The borrowed thread only registers a postponed job, which is safe at any
 * instruction; the VM runs that job at its next check for interrupts. */
#pragma once

#include "common/process/remote/borrow.h"

struct ruby {
	struct target target;
	const struct module *module;
	uint64_t register_job, evaluate, is_ruby_thread;
	unsigned nudges;
};

/* Close it either way. */
bool ruby_open(struct ruby *ruby, pid_t pid, struct error *err);
void ruby_close(struct ruby *ruby);

/* Borrows the main thread. */
bool ruby_borrow(struct ruby *ruby, struct borrowed *borrowed, struct error *err);

/* The code runs some time after the thread is given back. */
bool ruby_post_code(const struct ruby *ruby, struct borrowed *borrowed, const char *code, struct error *err);

/* Has one more thread check for interrupts, for when the main thread went to sleep without doing so. */
void ruby_nudge(struct ruby *ruby);
