#include "common/process/remote/deadlock.h"

#include "common/base/cleanup.h"
#include "common/process/remote/safe_point.h"
#include "common/process/remote/transfer.h"

enum sign {
	SIGN_NONE,
	SIGN_SUSPENDED, /* The thread is in a signal handler. */
	SIGN_AT_WORK,   /* It may well have the lock, and needs nobody's help to go on. */
};

static enum sign read_stack(const struct target *target, struct unwinder *unwinder, const struct tracee *tracee,
			    const struct thread_status *status)
{
	struct remote_stack stack;
	struct registers outer = transfer_outer_registers(target, &tracee->registers);
	unwinder_walk(unwinder, &outer, &stack);
	if (remote_stack_is_in_handler(&stack))
		return SIGN_SUSPENDED;
	enum hazard hazard = safe_point_judge(target, tracee, status, &stack, (struct occasion){ 0 }).hazard;
	bool may_have_lock = hazard == HAZARD_ALLOCATOR || hazard == HAZARD_FORK_OR_EXIT || hazard == HAZARD_LOADER;
	return may_have_lock && status->state == 'R' ? SIGN_AT_WORK : SIGN_NONE;
}

/* This is asked again and again, so it spares the threads that would notice. A handler's own signal is blocked. */
static bool is_worth_stopping(const struct target *target, const struct thread_status *status, bool is_overdue)
{
	struct thread_sleep sleep;
	if (!thread_sleep_read(status->tid, &sleep))
		return is_overdue && status->state == 'R';
	return status->state == 'S' && status->blocked_signals &&
	       transfer_stop_effect(target, status->tid, &sleep.call) == EFFECT_NONE;
}

static enum sign look_at(const struct target *target, struct unwinder *unwinder, pid_t tid, bool is_overdue)
{
	struct thread_status status;
	struct tracee tracee;
	if (!thread_is_live(tid, &status) || thread_is_kernel_worker(tid))
		return SIGN_NONE;
	if (status.state == 'D')
		return SIGN_AT_WORK;
	if (!is_worth_stopping(target, &status, is_overdue) || !tracee_seize(&tracee, tid))
		return SIGN_NONE;
	tracee_pause(&tracee);
	transfer_complete(target, &tracee);
	enum sign sign = tracee.stop == STOP_PAUSED ? read_stack(target, unwinder, &tracee, &status) : SIGN_AT_WORK;
	tracee_detach(&tracee);
	return sign;
}

bool deadlock_is_likely(const struct target *target, pid_t waiter, bool is_overdue)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, target->pid);
	struct unwinder *unwinder = unwinder_create(target);
	enum sign sign = SIGN_NONE;
	bool is_any_at_work = false;
	for (size_t i = 0; i < list.tids.count && sign != SIGN_SUSPENDED; i++) {
		if (list.tids.items[i] != waiter)
			sign = look_at(target, unwinder, list.tids.items[i], is_overdue);
		is_any_at_work |= sign == SIGN_AT_WORK;
	}
	unwinder_destroy(unwinder);
	return sign == SIGN_SUSPENDED || (is_overdue && !is_any_at_work);
}
