#include "common/process/remote/tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/base/units.h"
#include "common/process/remote/blocked_call.h"

enum { PAUSE_WAIT_MS = 5000, SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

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
	if (!WIFSTOPPED(status) || !registers_read(tracee->tid, &tracee->registers))
		return STOP_GONE;
	if (status >> 16 == PTRACE_EVENT_STOP)
		return WSTOPSIG(status) == SIGTRAP ? STOP_PAUSED : STOP_JOB;
	if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
		return tracee->in_call ? STOP_CALL_EXIT : STOP_CALL_ENTRY;
	tracee->signal = WSTOPSIG(status);
	return STOP_SIGNAL;
}

/* waitpid has no timeout, so SIGCHLD is awaited in its place; briefly, as it is not sent while ignored. */
static void sleep_until_news(void)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = 1000000 });
}

static enum stop wait_for_stop(struct tracee *tracee, uint64_t deadline_ms)
{
	for (;; sleep_until_news()) {
		int status;
		pid_t found = waitpid(tracee->tid, &status, __WALL | WNOHANG);
		if (found != 0) {
			tracee->stop = found < 0 ? STOP_GONE : classify(tracee, status);
			tracee->in_call = tracee->stop == STOP_CALL_ENTRY;
			break;
		}
		if (monotonic_ms() >= deadline_ms)
			break;
	}
	return tracee->stop;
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
}

bool tracee_pause(struct tracee *tracee)
{
	uint64_t deadline_ms = monotonic_ms() + PAUSE_WAIT_MS;
	while (tracee->stop != STOP_PAUSED && tracee->stop != STOP_JOB) {
		/* Any other stop uses up the request, so it is made again each time. */
		if (tracee->stop == STOP_GONE || ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL) != 0)
			return false;
		resume(tracee, PTRACE_CONT);
		if (wait_for_stop(tracee, deadline_ms) == STOP_NONE)
			return false;
		hide_stop(tracee);
	}
	return true;
}

static enum stop run(struct tracee *tracee, enum __ptrace_request how, uint64_t deadline_ms)
{
	resume(tracee, how);
	if (tracee->stop != STOP_GONE) {
		wait_for_stop(tracee, deadline_ms);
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

bool tracee_store_registers(const struct tracee *tracee)
{
	return registers_write(tracee->tid, &tracee->registers);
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
	if (tracee_pause(tracee))
		ptrace(PTRACE_DETACH, tracee->tid, NULL, NULL);
	tracee->stop = STOP_GONE;
}
