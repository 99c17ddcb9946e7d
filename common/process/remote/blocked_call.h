/* What a ptrace stop does to the system call that a thread is blocked in, and how the call goes on afterwards. */
#pragma once

#include "common/process/platform/platform.h"

enum stop_effect {
	EFFECT_NONE,            /* The kernel resumes the call exactly. */
	EFFECT_TIMEOUT_RESTART, /* The call is made again, with its whole timeout. */
	EFFECT_CUT_SHORT,       /* It would return what it has transferred so far. */
};

enum stop_effect blocked_call_effect(const struct system_call *call);

/* Whether the kernel resumes this wait unnoticed, even in a thread that we do not trace. */
bool blocked_call_resumes_by_itself(long number);

/* Whether the stop interrupted a call that is to go on. */
bool blocked_call_is_pending(const struct registers *registers);

/* Has the kernel make the call again, or end it with EINTR if a handler runs first. */
void blocked_call_make_pending(struct registers *registers);

/* Some calls end with EINTR after any stop. This has the kernel make them again unless a handler runs first, which is
 * when they would have ended. False if there was nothing to change. */
bool blocked_call_hide_stop(struct registers *registers);

/* Does what the kernel does to go on with a pending call. */
void blocked_call_rewind(struct registers *registers);

/* Whether the kernel remembers how much of the interrupted wait is left. */
bool blocked_call_has_progress(const struct registers *registers);

/* Whether making this call has the kernel forget how much was left of an interrupted wait. */
bool blocked_call_overwrites_restart(long number);

bool blocked_call_sends_signal(long number);

/* Whether the call is a wait for a lock inside glibc, or for a mutex. */
bool blocked_call_is_lock_wait(const struct system_call *call);
