#include "common/process/remote/tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/remote/blocked_call.h"
#include "common/process/remote/seccomp.h"

enum { PAUSE_WAIT_MS = 5000, SHORTEST_NAP_US = 10, LONGEST_NAP_US = 2000, SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

bool tracee_seize(struct tracee *tracee, pid_t tid)
{
	*tracee = (struct tracee){ .tid = tid, .stop = STOP_GONE };
	if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACESYSGOOD) != 0)
		return false;
	tracee->stop = STOP_NONE;
	return true;
}

static enum stop classify(struct tracee *tracee, int status)
{
	if (!WIFSTOPPED(status))
		return STOP_GONE;
	if (!registers_read(tracee->tid, &tracee->registers))
		return STOP_NONE; /* It has been killed, and its end is yet to be reported. */
	if (status >> 16 == PTRACE_EVENT_STOP)
		return WSTOPSIG(status) == SIGTRAP ? STOP_PAUSED : STOP_JOB;
	if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
		return tracee->in_call ? STOP_CALL_EXIT : STOP_CALL_ENTRY;
	tracee->signal = WSTOPSIG(status);
	return STOP_SIGNAL;
}

/* waitpid has no timeout, so SIGCHLD is awaited in its place; briefly, as it is not sent while ignored. */
static void sleep_until_news(long nap_us)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = nap_us * 1000 });
}

/* The end of a main thread is not reported while other threads are left. */
static bool is_unreported_zombie(pid_t tid)
{
	struct thread_status status;
	return thread_status_read(tid, &status) && status.state == 'Z' && status.process == tid;
}

static enum stop wait_for_stop(struct tracee *tracee, bool is_pausing, uint64_t deadline_ms)
{
	for (long nap_us = SHORTEST_NAP_US;; nap_us = MIN(nap_us * 2, (long)LONGEST_NAP_US)) {
		int status;
		pid_t found = waitpid(tracee->tid, &status, __WALL | WNOHANG);
		if (found < 0 || (!found && nap_us == LONGEST_NAP_US && is_unreported_zombie(tracee->tid)))
			tracee->stop = STOP_GONE;
		else if (found)
			tracee->stop = classify(tracee, status);
		if (tracee->stop < STOP_NONE)
			stops_interpret(tracee, is_pausing);
		if (tracee->stop != STOP_NONE) {
			tracee->in_call = tracee->stop == STOP_CALL_ENTRY;
			return tracee->stop;
		}
		if (monotonic_ms() >= deadline_ms)
			return STOP_NONE;
		sleep_until_news(nap_us);
	}
}

static void resume(struct tracee *tracee, enum __ptrace_request how)
{
	if (tracee->stop == STOP_NONE || tracee->stop == STOP_GONE)
		return;
	ptrace(how, tracee->tid, NULL, (long)tracee->signal);
	tracee->signal = 0;
	tracee->in_call &= how == PTRACE_SYSCALL;
	tracee->stop = STOP_NONE;
}

/* A traced thread is also woken by signals that it ignores. */
static void hide_stop(struct tracee *tracee)
{
	bool before_restart = tracee->stop == STOP_PAUSED || tracee->stop == STOP_SIGNAL;
	if (before_restart && blocked_call_hide_stop(&tracee->registers))
		tracee_store_registers(tracee);
	if (before_restart && blocked_call_has_progress(&tracee->registers) &&
	    !seccomp_allows_resumed_sleep(tracee->tid)) {
		blocked_call_make_pending(&tracee->registers);
		tracee_store_registers(tracee);
	}
}

void tracee_request_pause(struct tracee *tracee)
{
	stops_before_interrupt(tracee);
	if (tracee->stop != STOP_GONE && ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL) != 0)
		tracee->stop = STOP_GONE;
}

bool tracee_is_paused(const struct tracee *tracee)
{
	return tracee->stop == STOP_PAUSED || tracee->stop == STOP_JOB;
}

bool tracee_is_ending(const struct tracee *tracee)
{
	return tracee->stop == STOP_CALL_ENTRY && registers_call(&tracee->registers).number == SYS_exit;
}

bool tracee_pause_by(struct tracee *tracee, uint64_t deadline_ms)
{
	while (!tracee_is_paused(tracee)) {
		if (tracee->is_kept_from_ending && tracee_is_ending(tracee))
			return false;
		/* Any other stop uses up the request, so it is made again each time. */
		if (tracee->detour.step != DETOUR_TO_ENTRY)
			tracee_request_pause(tracee);
		resume(tracee, tracee->detour.step ? PTRACE_SYSCALL : PTRACE_CONT);
		if (tracee->stop == STOP_GONE || wait_for_stop(tracee, true, deadline_ms) == STOP_NONE)
			return false;
		hide_stop(tracee);
	}
	return true;
}

bool tracee_pause(struct tracee *tracee)
{
	return tracee_pause_by(tracee, monotonic_ms() + PAUSE_WAIT_MS);
}

bool tracee_pause_for_pending_call(struct tracee *tracee)
{
	stops_prepare_pending_call(tracee);
	return tracee_pause(tracee);
}

bool tracee_pause_before_end(struct tracee *tracee)
{
	struct registers before = tracee->registers;
	registers_rewind(&before, SYS_exit);
	tracee->is_kept_from_ending = false;
	if (!stops_skip_call(tracee) || !tracee_pause(tracee))
		return false;
	tracee->registers = before;
	return tracee_store_registers(tracee);
}

static enum stop run(struct tracee *tracee, enum __ptrace_request how, uint64_t deadline_ms)
{
	resume(tracee, how);
	if (tracee->stop != STOP_GONE) {
		wait_for_stop(tracee, false, deadline_ms);
		hide_stop(tracee);
	}
	return tracee->stop;
}

enum stop tracee_run(struct tracee *tracee, uint64_t deadline_ms)
{
	return run(tracee, PTRACE_SYSCALL, deadline_ms);
}

enum stop tracee_run_freely(struct tracee *tracee, uint64_t deadline_ms)
{
	return run(tracee, PTRACE_CONT, deadline_ms);
}

bool tracee_has_faulted(const struct tracee *tracee)
{
	siginfo_t cause;
	int signal = tracee->signal;
	return tracee->stop == STOP_SIGNAL &&
	       (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGTRAP ||
		signal == SIGSYS) &&
	       ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &cause) == 0 && cause.si_code > 0;
}

bool tracee_store_registers(struct tracee *tracee)
{
	return stops_store_registers(tracee);
}

bool tracee_get_signal_mask(const struct tracee *tracee, uint64_t *mask)
{
	return ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof *mask, mask) == 0;
}

bool tracee_set_signal_mask(const struct tracee *tracee, uint64_t mask)
{
	return ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof mask, &mask) == 0;
}

void tracee_detach(struct tracee *tracee)
{
	bool is_paused = tracee_pause(tracee);
	if (is_paused)
		stops_before_detach(tracee);
	/* One that was killed meanwhile is hidden from its parent until we have seen it end. */
	if (is_paused && ptrace(PTRACE_DETACH, tracee->tid, NULL, NULL) != 0) {
		tracee->stop = STOP_NONE;
		tracee_pause(tracee);
	}
	tracee->stop = STOP_GONE;
}
