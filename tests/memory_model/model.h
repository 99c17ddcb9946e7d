/* Checks code under C11's memory model, which allows much that x86-64 and emulators never show.
 *
 * The code is the product's own, compiled with -fsanitize=thread and linked to instrumentation.c in place of the
 * sanitizer. So each access arrives here with the ordering that the source gives it. A scenario's threads are run again
 * and again. Each run makes other choices: which thread goes on, which of the stores that it may see a load reads, and
 * where a store goes among those to its variable. A check fails at a data race, at an access to unmapped memory, when a
 * thread sleeps for good, or when the scenario says so.
 *
 * The search covers all runs with up to a given number of unusual choices. A load never reads a store that has yet to
 * run, so load buffering is not covered. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MODEL_THREADS = 3, MODEL_NO_THREAD = -1 };

struct scenario {

	void (*threads[MODEL_THREADS])(void);
	unsigned unusual_choices;
};

enum model_operation { MODEL_LOAD = 1, MODEL_STORE, MODEL_UPDATE, MODEL_FENCE };

/* Returns the number of runs. It leaves the process fit only to end, and ends it itself if the check fails. */
size_t model_check(const struct scenario *scenario);

enum { MODEL_FAILURE_STATUS = 3 };

_Noreturn void model_fail(const char *reason);

/* From now on, such operations on this variable have this ordering, whatever the source says. Fences go by NULL. */
void model_weaken(enum model_operation operation, const void *variable, memory_order order);

/* A wait never times out, since a timeout would hide a lost wake-up. A wait on the thread's own stack is a nap. */
void model_wait(const _Atomic uint32_t *word, uint32_t expected);
void model_wake(const _Atomic uint32_t *word);
