/* How a thread's stops look to a tracer, which differs between processors. Only tracee.c calls these.
 *
 * The rest of the code sees a paused thread as x86-64's kernel shows it: after the instruction for its system call,
 * with the call's number, arguments and result. A result that asks for a restart takes effect when the thread runs on.
 */
#pragma once

#include "common/process/platform/platform.h"

enum stop {
	STOP_PAUSED,     /* On its way to user code, before signals are taken and calls restarted. */
	STOP_JOB,        /* Likewise, but the process was told to stop. */
	STOP_CALL_ENTRY, /* About to make a system call. */
	STOP_CALL_EXIT,
	STOP_SIGNAL, /* About to take `signal`, which is passed on when it next runs. */
	STOP_NONE,   /* It is still running. */
	STOP_GONE,
};

/* Where the kernel hides the state of an interrupted call, a pause leads through that call once more, to its exit. */
struct detour {
	enum { DETOUR_NONE, DETOUR_TO_ENTRY, DETOUR_TO_EXIT } step;
	struct registers start;
	bool has_taken_back_error; /* The call had ended with EINTR. */
	bool is_at_exit;
	bool is_rewound;          /* A restart that we asked for has been carried out already. */
	uint64_t first_argument;  /* With which the kernel would restart the call. */
	uint64_t blocked_earlier; /* Signals whose handlers may have been running shortly before this stop. */
};

struct tracee {
	pid_t tid;
	enum stop stop;
	int signal;
	bool in_call;               /* Entries and exits look alike, and alternate. */
	bool is_kept_from_ending;   /* A pause fails rather than let it make the call that ends it. */
	struct registers registers; /* At the last stop. */
	struct detour detour;
};

void stops_before_interrupt(struct tracee *tracee);

/* Completes the registers at a new stop. On the way to a pause, it may also change which stop that counts as. */
void stops_interpret(struct tracee *tracee, bool is_pausing);

/* For a thread that is entering a system call: after its next pause, it can be put into a pending call that has the
 * same first argument. */
void stops_prepare_pending_call(struct tracee *tracee);

/* For a thread that is entering a system call: the kernel does not make it. */
bool stops_skip_call(struct tracee *tracee);

bool stops_store_registers(struct tracee *tracee);
void stops_before_detach(struct tracee *tracee);
