#include "common/process/remote/borrow_call.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/remote/blocked_call.h"
#include "common/process/remote/interlude.h"
#include "common/process/remote/loader_locks.h"

enum { LOCK_WAIT_MS = 250, LAST_LOOKS_MS = 1000 };

void borrow_guard_fd(struct borrowed *borrowed, int fd)
{
	borrowed->state.fd_to_close = fd;
	if (borrowed->parked)
		borrow_store_state(borrowed);
}

static bool awaits_first_lock(const struct borrowed *borrowed, const struct remote_call *function,
			      const struct system_call *call)
{
	/* musl's dlopen cannot be dropped while it waits. Its allocator waits on a negative value. */
	if (borrowed->target->modules.is_musl)
		return function->first_lock == FIRST_LOCK_ALLOCATOR && call->number == SYS_futex &&
		       (int)call->arguments[2] < 0;
	if (function->first_lock != FIRST_LOCK_LOADER)
		return function->first_lock == FIRST_LOCK_ALLOCATOR && blocked_call_is_lock_wait(call);
	struct loader_locks locks;
	loader_locks_read(&locks, borrowed->target);
	return blocked_call_is_lock_wait(call) && loader_locks_contain(&locks, call->arguments[0]) &&
	       !loader_locks_held_by(&locks, borrowed->thread.status.inner_tid);
}

static bool withdraw_from_first_lock(struct borrowed *borrowed, const struct remote_call *function)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	struct thread_sleep sleep;
	if (!thread_sleep_read(tracee->tid, &sleep) || !awaits_first_lock(borrowed, function, &sleep.call) ||
	    !tracee_pause(tracee))
		return false;
	/* A waiter that has been woken meanwhile must go on, or the next one would never be. */
	struct system_call call = registers_call(&tracee->registers);
	if (!blocked_call_is_pending(&tracee->registers) || !awaits_first_lock(borrowed, function, &call))
		return false;
	takeover_leave_call(borrowed);
	borrowed->found_allocator_locked = function->first_lock == FIRST_LOCK_ALLOCATOR;
	return true;
}

static bool opens_path(const struct borrowed *borrowed, const struct system_call *call, uint64_t path)
{
	char wanted[64], opened[sizeof wanted];
	uint64_t opened_path = call->number == SYS_openat ? call->arguments[1] : 0;
#ifdef SYS_open
	if (call->number == SYS_open)
		opened_path = call->arguments[0];
#endif
	if (!opened_path || !target_read(borrowed->target, path, wanted, sizeof wanted))
		return false;
	size_t length = MIN(strnlen(wanted, sizeof wanted) + 1, sizeof wanted);
	return target_read(borrowed->target, opened_path, opened, length) && memcmp(wanted, opened, length) == 0;
}

static void watch_system_call(struct borrowed *borrowed, const struct remote_call *call)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	struct system_call made = registers_call(&tracee->registers);
	borrowed->sleep_forgotten |= blocked_call_overwrites_restart(made.number);
	if (!call->stand_in_path || borrowed->state.fd_to_close < 0 || registers_result(&tracee->registers) >= 0 ||
	    !opens_path(borrowed, &made, call->stand_in_path))
		return;
	registers_set_result(&tracee->registers, borrowed->state.fd_to_close);
	borrowed->state.fd_to_close = -1;
	if (borrow_store_state(borrowed))
		tracee_store_registers(tracee);
}

/* If somebody else sent the signal, it goes back to waiting, as it is blocked again; and the stub is told to send
 * none, as it would then wait too. */
static void take_announcement(struct borrowed *borrowed)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	if (borrow_is_at(borrowed, STOP_SIGNAL, STUB_ANNOUNCED))
		tracee->signal = 0;
	borrowed->state.return_address = stub_address(borrowed->slot.address, STUB_RETURNED);
	borrow_store_state(borrowed);
	tracee_set_signal_mask(tracee, borrowed->mask_meanwhile);
}

static bool fail_for_fault(struct borrowed *borrowed, struct error *err)
{
	int signal = borrowed->thread.tracee.signal;
	takeover_leave_call(borrowed);
	return fail(err, "a call in %s failed (%s) and was dropped; restart the process if it hangs",
		    borrowed->target->name, strsignal(signal));
}

static bool run_call(struct borrowed *borrowed, const struct remote_call *call, bool announces, struct error *err)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	uint64_t deadline_ms = monotonic_ms() + CALL_WAIT_MS;
	uint64_t awaited_lock = 0;
	do {
		bool watched = !announces || (call->stand_in_path && borrowed->state.fd_to_close >= 0);
		enum stop stop = (watched ? tracee_run : tracee_run_freely)(tracee, monotonic_ms() + LOCK_WAIT_MS);
		if (stop == STOP_NONE && withdraw_from_first_lock(borrowed, call))
			return fail(err,
				    "%s came to no safe point: one of its threads keeps the %s's lock. "
				    "It is unchanged; try again later, or start it under heaptrack",
				    borrowed->target->name,
				    borrowed->found_allocator_locked ? "allocator" : "dynamic loader");
		if (stop == STOP_GONE || (stop == STOP_NONE && monotonic_ms() > deadline_ms))
			return borrow_fail_lost(borrowed, err);
		enum interlude_outcome outcome = INTERLUDE_NOT_NEEDED;
		if (stop == STOP_NONE)
			outcome = interlude_run_if_stuck(borrowed, &awaited_lock,
							 monotonic_ms() + LAST_LOOKS_MS > deadline_ms, err);
		if (outcome == INTERLUDE_FAILED)
			return false;
		if (outcome == INTERLUDE_OVER)
			deadline_ms = monotonic_ms() + CALL_WAIT_MS;
		if (tracee_has_faulted(tracee))
			return fail_for_fault(borrowed, err);
		if (stop == STOP_CALL_EXIT)
			watch_system_call(borrowed, call);
		if (stop == STOP_SIGNAL && announces && tracee->signal == borrowed->announcement) {
			take_announcement(borrowed);
			announces = false;
		}
	} while (!borrow_is_at(borrowed, STOP_CALL_ENTRY, STUB_PARKED));
	borrowed->parked = true;
	return true;
}

static bool start_call(struct borrowed *borrowed, long number, const struct remote_call *call, bool announces)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	struct system_call first = { .number = number };
	memcpy(first.arguments, call->arguments, sizeof first.arguments);
	uint64_t stub = borrowed->slot.address;
	registers_prepare_call(&tracee->registers, stub, borrowed->state_address, &first, call->function);
	registers_prepare_announcement(&tracee->registers, borrowed->thread.status.inner_tid, borrowed->announcement);
	borrowed->state.return_address = stub_address(stub, announces ? STUB_ANNOUNCE : STUB_RETURNED);
	borrowed->parked = false;
	return borrow_store_state(borrowed) && tracee_store_registers(tracee) &&
	       (!announces ||
		tracee_set_signal_mask(tracee, borrowed->mask_meanwhile & ~SIGNAL_BIT(borrowed->announcement)));
}

static bool make_call(struct borrowed *borrowed, long number, const struct remote_call *call, uint64_t *result,
		      struct error *err)
{
	bool announces = call->function && borrowed->announcement;
	if (!borrowed->parked || !start_call(borrowed, number, call, announces))
		return borrow_fail_lost(borrowed, err);
	if (!run_call(borrowed, call, announces, err))
		return false;
	*result = registers_parked_result(&borrowed->thread.tracee.registers);
	return true;
}

bool borrow_call(struct borrowed *borrowed, const struct remote_call *call, uint64_t *result, struct error *err)
{
	if (!call->function)
		return fail(err, "%s lacks a function that heaptrack needs", borrowed->target->name);
	return make_call(borrowed, SYS_getpid, call, result, err);
}

static enum seccomp_verdict judge(const struct borrowed *borrowed, const struct system_call *call)
{
	struct needed_call needed = { .number = (int)call->number };
	memcpy(needed.arguments, call->arguments, sizeof needed.arguments);
	return seccomp_judge(&borrowed->thread.filters, &needed);
}

bool borrow_is_forbidden(const struct borrowed *borrowed, const struct system_call *call)
{
	return judge(borrowed, call) != SECCOMP_MAY_ALLOW;
}

bool borrow_system_call(struct borrowed *borrowed, const struct system_call *call, long *result, struct error *err)
{
	*result = -EPERM;
	if (judge(borrowed, call) == SECCOMP_MAY_KILL)
		return true;
	struct remote_call no_function = { 0 };
	memcpy(no_function.arguments, call->arguments, sizeof call->arguments);
	uint64_t value = 0;
	if (!make_call(borrowed, call->number, &no_function, &value, err))
		return false;
	*result = (long)value;
	return true;
}

bool borrow_put_text(struct borrowed *borrowed, const char *text, struct error *err)
{
	size_t length = strlen(text) + 1;
	if (length > BORROW_SCRATCH_BYTES)
		return fail(err, "a text of %zu bytes is too long to pass to %s", length, borrowed->target->name);
	return target_write(borrowed->target, borrowed->scratch, text, length) || borrow_fail_lost(borrowed, err);
}
