#include "common/process/remote/blocked_call.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "common/base/newer_linux.h"

/* The kernel's own results, which only a tracer sees. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR = 513, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

static bool is_cut_short(const struct system_call *call)
{
	switch (call->number) {
	case SYS_write:
	case SYS_sendto:
		return call->arguments[2] > 1;
	case SYS_writev:
	case SYS_pwritev2:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_sendfile:
		return true;
	case SYS_recvfrom:
		return call->arguments[3] & MSG_WAITALL;
	case SYS_recvmsg:
		return call->arguments[2] & MSG_WAITALL;
	case SYS_recvmmsg:
		return (unsigned)call->arguments[2] > 1 && !(call->arguments[3] & MSG_WAITFORONE);
	default:
		return false;
	}
}

enum stop_effect blocked_call_effect(const struct system_call *call)
{
	switch (call->number) {
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
#endif
	case SYS_epoll_pwait:
		return (int)call->arguments[3] > 0 ? EFFECT_TIMEOUT_RESTART : EFFECT_NONE;
	case SYS_epoll_pwait2:
	case SYS_semtimedop:
		return call->arguments[3] ? EFFECT_TIMEOUT_RESTART : EFFECT_NONE;
	case SYS_rt_sigtimedwait:
		return call->arguments[2] ? EFFECT_TIMEOUT_RESTART : EFFECT_NONE;
	case SYS_io_getevents:
	case SYS_io_pgetevents:
		return call->arguments[1] > 1 ? EFFECT_CUT_SHORT : EFFECT_TIMEOUT_RESTART;
	case SYS_io_uring_enter:
		return EFFECT_TIMEOUT_RESTART;
	default:
		return is_cut_short(call) ? EFFECT_CUT_SHORT : EFFECT_NONE;
	}
}

bool blocked_call_resumes_by_itself(long number)
{
#ifdef SYS_poll
	if (number == SYS_poll || number == SYS_select || number == SYS_pause)
		return true;
#endif
	return number == SYS_futex || number == SYS_ppoll || number == SYS_pselect6 || number == SYS_rt_sigsuspend ||
	       number == SYS_wait4 || number == SYS_waitid || number == SYS_restart_syscall ||
	       blocked_call_overwrites_restart(number);
}

bool blocked_call_is_pending(const struct registers *registers)
{
	long code = -registers_result(registers);
	return registers_call(registers).number >= 0 && (code == ERESTARTSYS || code == ERESTARTNOINTR ||
							 code == ERESTARTNOHAND || code == ERESTART_RESTARTBLOCK);
}

void blocked_call_make_pending(struct registers *registers)
{
	registers_set_result(registers, -ERESTARTNOHAND);
}

bool blocked_call_hide_stop(struct registers *registers)
{
	long number = registers_call(registers).number;
	/* close has given up the descriptor even when it says EINTR. */
	if (number < 0 || number == SYS_close || registers_result(registers) != -EINTR)
		return false;
	/* This gives EINTR only after a signal handler has run, and the kernel no longer knows the sleep to resume. */
	if (number == SYS_restart_syscall)
		return false;
	blocked_call_make_pending(registers);
	return true;
}

void blocked_call_rewind(struct registers *registers)
{
	if (!blocked_call_is_pending(registers))
		return;
	bool resumes = blocked_call_has_progress(registers);
	registers_rewind(registers, resumes ? SYS_restart_syscall : registers_call(registers).number);
}

bool blocked_call_overwrites_restart(long number)
{
	return number == SYS_nanosleep || number == SYS_clock_nanosleep;
}

bool blocked_call_has_progress(const struct registers *registers)
{
	return blocked_call_is_pending(registers) && registers_result(registers) == -ERESTART_RESTARTBLOCK;
}

bool blocked_call_sends_signal(long number)
{
	return number == SYS_tgkill || number == SYS_tkill || number == SYS_kill || number == SYS_rt_tgsigqueueinfo;
}

bool blocked_call_is_lock_wait(const struct system_call *call)
{
	return call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
	       (int)call->arguments[2] == LIBC_LOCK_HAS_WAITERS;
}
