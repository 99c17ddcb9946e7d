#include "common/process/remote/interlude.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/remote/blocked_call.h"
#include "common/process/remote/deadlock.h"
#include "common/process/remote/unwinder.h"

enum { LOOK_EVERY_MS = 2, WAKING_MS = 20, WAKING_STEP_US = 100, JOB_NAP_US = 10000 };

/* A call that is set aside. */
struct interlude {
	struct registers registers; /* Before its wait, which is made again. */
	struct vector_state vectors;
	struct stub_state state;
	uint64_t signal_mask, dlerror_value;
	int errno_value;
	struct system_call wait;
	bool is_for_handler; /* The thread is to run a signal handler, and no more. */
	bool lock_was_free;
};

static bool is_futex_wait(const struct system_call *call)
{
	return call->number == SYS_futex && ((call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ||
					     (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET);
}

/* Our own library also waits, for the collector. It is not among the modules if it has just been loaded. */
static bool awaits_programs_lock(const struct target *target, const struct system_call *call, uint64_t pc)
{
	const struct module *module = modules_at(&target->modules, pc);
	return is_futex_wait(call) && module && module->role != MODULE_HEAPTRACK;
}

static bool has_signal_to_handle(const struct borrowed *borrowed)
{
	/* A call such as sigsuspend has a mask of its own. */
	uint64_t blocked = borrowed->signal_mask & borrowed->thread.status.blocked_signals;
	struct thread_status now;
	return thread_status_read(borrowed->thread.tracee.tid, &now) &&
	       (now.pending_signals & now.caught_signals & ~blocked);
}

static bool sleeps_until_woken(pid_t tid)
{
	struct thread_status status;
	struct thread_sleep sleep;
	if (!thread_is_live(tid, &status))
		return true;
	if (!thread_sleep_read(tid, &sleep))
		return false;
	return is_futex_wait(&sleep.call) ? !sleep.call.arguments[3]
					  : sleep.call.number == SYS_rt_sigsuspend || sleep.call.number == SYS_read;
}

static bool all_others_sleep(const struct borrowed *borrowed)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, borrowed->target->pid);
	for (size_t i = 0; i < list.tids.count; i++)
		if (list.tids.items[i] != borrowed->thread.tracee.tid && !sleeps_until_woken(list.tids.items[i]))
			return false;
	return true;
}

/* Unlike libc's, another allocator may wait when it is halfway through changing the thread's cache. */
static bool is_in_other_allocator(const struct borrowed *borrowed)
{
	struct remote_stack stack;
	struct unwinder *unwinder = unwinder_create(borrowed->target);
	unwinder_walk(unwinder, &borrowed->thread.tracee.registers, &stack);
	unwinder_destroy(unwinder);
	for (size_t i = 0; i < stack.count && stack.frames[i].module; i++)
		if (stack.frames[i].module->role == MODULE_ALLOCATOR || stack.frames[i].module->role == MODULE_PROGRAM)
			return true;
	return false;
}

/* The program must not allocate on a thread that is inside such an allocator. It does not in a signal handler, nor
 * before it has resumed threads that it has suspended; and if all others sleep, it is this thread that has. */
static bool may_set_aside(const struct borrowed *borrowed, struct interlude *interlude)
{
	if (!is_in_other_allocator(borrowed) || all_others_sleep(borrowed))
		return true;
	return interlude->is_for_handler = has_signal_to_handle(borrowed);
}

static bool save_call(const struct borrowed *borrowed, struct interlude *interlude)
{
	const struct tracee *tracee = &borrowed->thread.tracee;
	const struct stub_state *state = &borrowed->state;
	interlude->state = *state;
	interlude->registers = tracee->registers;
	registers_rewind(&interlude->registers, SYS_futex);
	return vector_state_read(tracee->tid, &interlude->vectors) &&
	       tracee_get_signal_mask(tracee, &interlude->signal_mask) &&
	       target_read(borrowed->target, state->errno_address, &interlude->errno_value, sizeof(int)) &&
	       target_read(borrowed->target, state->dlerror_address, &interlude->dlerror_value, sizeof(uint64_t));
}

static bool give_back(struct borrowed *borrowed)
{
	/* On its way out, the stub is to leave the call its stack and its descriptor. */
	borrowed->state.fd_to_close = -1;
	borrowed->state.stack_bytes = 0;
	if (!borrow_store_state(borrowed))
		return false;
	takeover_leave_call(borrowed);
	borrowed->held_ns += monotonic_ns() - borrowed->thread.stopped_ns;
	bool is_back = takeover_end(borrowed);
	borrowed->parked = false;
	return is_back;
}

static bool lock_has_been_free(const struct target *target, struct interlude *interlude)
{
	uint32_t word;
	interlude->lock_was_free |= !target_read(target, interlude->wait.arguments[0], &word, sizeof word) ||
				    word != (uint32_t)interlude->wait.arguments[2];
	return interlude->lock_was_free;
}

/* The less the thread does meanwhile, the better. So whenever it may have woken the lock's holder, it is held until
 * that one has had time to let go. */
static void wait_for_woken(const struct target *target, struct interlude *interlude, const struct system_call *call)
{
	if (!(call->number == SYS_futex && !is_futex_wait(call)) && !blocked_call_sends_signal(call->number) &&
	    call->number != SYS_write)
		return;
	uint64_t deadline_ms = monotonic_ms() + WAKING_MS;
	while (!lock_has_been_free(target, interlude) && monotonic_ms() < deadline_ms)
		usleep(WAKING_STEP_US);
}

/* Leaves the thread paused where the call may go on. False if it has ended or started another program. */
static bool run_program(struct borrowed *borrowed, struct interlude *interlude)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	struct system_call call = { .number = -1 };
	for (;;) {
		/* A process that is told to stop must stand still. This looks again without letting the thread run. */
		if (tracee->stop == STOP_JOB) {
			usleep(JOB_NAP_US);
			tracee_request_pause(tracee);
		}
		/* It would take the loader's locks with it. */
		if (tracee_is_ending(tracee)) {
			borrowed->thread.stopped_ns = monotonic_ns();
			return tracee_pause_before_end(tracee);
		}
		enum stop stop = tracee_run(tracee, monotonic_ms() + LOOK_EVERY_MS);
		if (stop == STOP_CALL_ENTRY)
			call = registers_call(&tracee->registers);
		bool has_returned = stop == STOP_CALL_EXIT;
		if (stop == STOP_GONE || (has_returned && (call.number == SYS_execve || call.number == SYS_execveat) &&
					  registers_result(&tracee->registers) == 0))
			return false;
		if (has_returned && !interlude->is_for_handler)
			wait_for_woken(borrowed->target, interlude, &call);
		bool is_back = has_returned && call.number == SYS_rt_sigreturn &&
			       registers_sp(&tracee->registers) == registers_sp(&borrowed->original);
		bool is_due = lock_has_been_free(borrowed->target, interlude) || (is_back && interlude->is_for_handler);
		if (is_due && (has_returned || stop == STOP_NONE) &&
		    search_examine_again(borrowed->target, &borrowed->thread, is_back))
			return true;
	}
}

/* Has the stub keep the program's errno and dlerror state as they are now, and puts the call's in their place. */
static bool swap_thread_variables(struct borrowed *borrowed, const struct interlude *interlude)
{
	const struct target *target = borrowed->target;
	struct stub_state *state = &borrowed->state;
	state->return_address = interlude->state.return_address;
	state->fd_to_close = interlude->state.fd_to_close;
	state->errno_address = interlude->state.errno_address;
	state->dlerror_address = interlude->state.dlerror_address;
	return target_read(target, state->errno_address, &state->errno_value, sizeof(int)) &&
	       target_read(target, state->dlerror_address, &state->dlerror_value, sizeof(uint64_t)) &&
	       borrow_store_state(borrowed) &&
	       target_write(target, state->errno_address, &interlude->errno_value, sizeof(int)) &&
	       target_write(target, state->dlerror_address, &interlude->dlerror_value, sizeof(uint64_t));
}

static bool resume_call(struct borrowed *borrowed, const struct interlude *interlude)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	registers_prepare_call(&tracee->registers, borrowed->slot.address, borrowed->state_address,
			       &(struct system_call){ .number = SYS_getpid }, 0);
	borrowed->parked = false;
	if (!swap_thread_variables(borrowed, interlude) || !tracee_store_registers(tracee) ||
	    !borrow_run_to(borrowed, STUB_PARKED) || !tracee_pause(tracee))
		return false;
	tracee->registers = interlude->registers;
	borrowed->sleep_forgotten = interlude->wait.arguments[3] != 0;
	return vector_state_write(tracee->tid, &interlude->vectors) && tracee_store_registers(tracee) &&
	       tracee_set_signal_mask(tracee, interlude->signal_mask);
}

static bool run(struct borrowed *borrowed, struct interlude *interlude, struct error *err)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	if (!give_back(borrowed))
		return borrow_fail_lost(borrowed, err);
	for (bool is_taken = false; !is_taken;) {
		tracee->is_kept_from_ending = true;
		bool is_there = run_program(borrowed, interlude);
		tracee->is_kept_from_ending = false;
		if (!is_there) {
			borrowed->slot.address = 0;
			return borrow_fail_lost(borrowed, err);
		}
		/* It may have no room on its stack just now. */
		is_taken = takeover_begin(borrowed, err);
		if (!is_taken && (!borrowed->slot.address || !tracee_is_paused(tracee)))
			return false;
	}
	return resume_call(borrowed, interlude) || borrow_fail_lost(borrowed, err);
}

enum interlude_outcome interlude_run_if_stuck(struct borrowed *borrowed, uint64_t *awaited_lock, bool is_overdue,
					      struct error *err)
{
	const struct target *target = borrowed->target;
	struct tracee *tracee = &borrowed->thread.tracee;
	struct thread_sleep sleep;
	uint64_t earlier_lock = *awaited_lock;
	bool waits = thread_sleep_read(tracee->tid, &sleep) &&
		     awaits_programs_lock(target, &sleep.call, sleep.program_counter);
	*awaited_lock = waits ? sleep.call.arguments[0] : 0;
	if (!waits || *awaited_lock != earlier_lock || !deadlock_is_likely(target, tracee->tid, is_overdue) ||
	    !tracee_pause(tracee))
		return INTERLUDE_NOT_NEEDED;
	/* A waiter that has been woken meanwhile must go on, or the next one would never be. */
	struct interlude interlude = { .wait = registers_call(&tracee->registers) };
	if (tracee->stop != STOP_PAUSED || !blocked_call_is_pending(&tracee->registers) ||
	    !awaits_programs_lock(target, &interlude.wait, registers_pc(&tracee->registers)))
		return INTERLUDE_NOT_NEEDED;
	/* A wait with a timeout would go on under another number, by which we would not know it. */
	blocked_call_make_pending(&tracee->registers);
	if (!tracee_store_registers(tracee) || !may_set_aside(borrowed, &interlude) || !save_call(borrowed, &interlude))
		return INTERLUDE_NOT_NEEDED;
	*awaited_lock = 0;
	return run(borrowed, &interlude, err) ? INTERLUDE_OVER : INTERLUDE_FAILED;
}
