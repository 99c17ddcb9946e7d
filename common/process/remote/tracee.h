/* One thread under ptrace. Attaching, snapshots and leak searches all stop threads through this module.
 *
 * Every call for a tracee must come from the thread that seized it. Waits end sooner if SIGCHLD is blocked. */
#pragma once

#include "common/process/remote/stops.h"

/* Does not stop the thread. Failure leaves its cause in errno. */
bool tracee_seize(struct tracee *tracee, pid_t tid);

/* Brings it to STOP_PAUSED or STOP_JOB, with any blocked call set to go on afterwards. False if it has ended or does
 * not respond. */
bool tracee_pause(struct tracee *tracee);
bool tracee_pause_by(struct tracee *tracee, uint64_t deadline_ms);
bool tracee_is_paused(const struct tracee *tracee);

/* For a thread at STOP_CALL_ENTRY that is to be put into a pending call with the same first argument. */
bool tracee_pause_for_pending_call(struct tracee *tracee);

/* Whether it is entering the system call that ends it. */
bool tracee_is_ending(const struct tracee *tracee);

/* Pauses such a thread before that call instead. */
bool tracee_pause_before_end(struct tracee *tracee);

/* Does not wait, so that many threads can be stopped at once. One of the above must follow. */
void tracee_request_pause(struct tracee *tracee);

/* Lets it run to its next stop, system calls included, or until the deadline. */
enum stop tracee_run(struct tracee *tracee, uint64_t deadline_ms);

/* The same, but system calls do not stop it. */
enum stop tracee_run_freely(struct tracee *tracee, uint64_t deadline_ms);

/* Whether the signal of a STOP_SIGNAL comes from an instruction of the thread. */
bool tracee_has_faulted(const struct tracee *tracee);

bool tracee_store_registers(struct tracee *tracee);
bool tracee_get_signal_mask(const struct tracee *tracee, uint64_t *mask);
bool tracee_set_signal_mask(const struct tracee *tracee, uint64_t mask);

/* Lets it go, from any state. */
void tracee_detach(struct tracee *tracee);
