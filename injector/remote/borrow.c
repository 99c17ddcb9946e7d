/* The order of the steps matters: after each one, the thread must find its way home through the stub without us. */
#include "injector/remote/borrow.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/macros.h"
#include "common/units.h"
#include "injector/remote/blocked_call.h"
#include "injector/remote/loader_locks.h"

enum {
	STACK_BYTES = 256 * 1024,
	MAPPING_BYTES = STACK_BYTES + VECTOR_STATE_MAX_BYTES + BORROW_SCRATCH_BYTES,
	CALL_WAIT_MS = 5000,
	LOADER_LOCK_WAIT_MS = 250,
	/* glibc sends this to every thread for setuid, and holds a lock that dlopen needs until all have taken it. */
	SIGNAL_SETXID = 33,
	MAX_ERRNO = 4095,
};

#define SIGNAL_BIT(signal) ((uint64_t)1 << ((signal)-1))

/* A fault while its signal is blocked would make the kernel reset the program's handler. */
static const uint64_t fault_signals = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
				      SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);

static bool is_at(const struct borrowed *borrowed, enum stop stop, enum stub_place place)
{
	const struct tracee *tracee = &borrowed->thread.tracee;
	return tracee->stop == stop && registers_pc(&tracee->registers) == stub_address(borrowed->slot.address, place);
}

static bool fail_lost(const struct borrowed *borrowed, struct error *err)
{
	if (borrowed->thread.tracee.stop == STOP_NONE)
		return fail(
			err,
			"a call in %s has not returned after %d s; the thread will go back to its work when it does",
			borrowed->target->name, CALL_WAIT_MS / 1000);
	return fail(err, "%s has ended or started another program", borrowed->target->name);
}

/* Runs the stub's own code up to a system call. */
static bool run_to(struct borrowed *borrowed, enum stub_place place)
{
	uint64_t deadline_ms = monotonic_ms() + CALL_WAIT_MS;
	do {
		enum stop stop = tracee_run(&borrowed->thread.tracee, deadline_ms);
		if (stop == STOP_NONE || stop == STOP_GONE)
			return false;
	} while (!is_at(borrowed, STOP_CALL_ENTRY, place));
	return true;
}

static bool store_frame(const struct borrowed *borrowed)
{
	return target_write(borrowed->target, borrowed->frame_address, &borrowed->frame, sizeof borrowed->frame);
}

void borrow_guard_fd(struct borrowed *borrowed, int fd)
{
	borrowed->frame.fd_to_close = fd;
	if (borrowed->parked)
		store_frame(borrowed);
}

static void abandon_call(struct borrowed *borrowed)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	registers_prepare_abandon(&tracee->registers, borrowed->slot.address, borrowed->frame_address);
	tracee->signal = 0;
	borrowed->parked = tracee_store_registers(tracee) && run_to(borrowed, STUB_PARKED);
}

static bool awaits_first_loader_lock(const struct borrowed *borrowed)
{
	struct system_call call = registers_call(&borrowed->thread.tracee.registers);
	if (!blocked_call_is_lock_wait(&call))
		return false;
	struct loader_locks locks;
	loader_locks_read(&locks, borrowed->target);
	return loader_locks_contain(&locks, call.arguments[0]) &&
	       !loader_locks_held_by(&locks, borrowed->thread.status.inner_tid);
}

/* A waiter that has been woken must go on, or the next one would never be. */
static bool withdraw_from_loader_lock(struct borrowed *borrowed)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	if (!tracee_pause(tracee) || !blocked_call_is_pending(&tracee->registers) ||
	    !awaits_first_loader_lock(borrowed))
		return false;
	abandon_call(borrowed);
	return true;
}

static bool opens_path(const struct borrowed *borrowed, const struct system_call *call, uint64_t path)
{
	char wanted[64], opened[sizeof wanted];
	if (call->number != SYS_openat || !target_read(borrowed->target, path, wanted, sizeof wanted))
		return false;
	size_t length = MIN(strnlen(wanted, sizeof wanted) + 1, sizeof wanted);
	return target_read(borrowed->target, call->arguments[1], opened, length) && memcmp(wanted, opened, length) == 0;
}

static void watch_system_call(struct borrowed *borrowed, const struct remote_call *call)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	struct system_call made = registers_call(&tracee->registers);
	borrowed->sleep_forgotten |= blocked_call_overwrites_restart(made.number);
	if (!call->stand_in_path || borrowed->frame.fd_to_close < 0 || registers_result(&tracee->registers) >= 0 ||
	    !opens_path(borrowed, &made, call->stand_in_path))
		return;
	registers_set_result(&tracee->registers, borrowed->frame.fd_to_close);
	borrowed->frame.fd_to_close = -1;
	if (store_frame(borrowed))
		tracee_store_registers(tracee);
}

static bool run_call(struct borrowed *borrowed, const struct remote_call *call, struct error *err)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	const char *name = borrowed->target->name;
	uint64_t deadline_ms = monotonic_ms() + CALL_WAIT_MS;
	do {
		bool may_withdraw = call->starts_with_loader_lock && tracee->stop == STOP_CALL_ENTRY &&
				    awaits_first_loader_lock(borrowed);
		enum stop stop = tracee_run(tracee, may_withdraw ? monotonic_ms() + LOADER_LOCK_WAIT_MS : deadline_ms);
		if (stop == STOP_NONE && may_withdraw && withdraw_from_loader_lock(borrowed))
			return fail(err,
				    "%s came to no safe point: one of its threads keeps the dynamic loader's lock. "
				    "It is unchanged; try again later, or start it under heaptrack",
				    name);
		if (stop == STOP_GONE || (stop == STOP_NONE && !may_withdraw))
			return fail_lost(borrowed, err);
		if (stop == STOP_CALL_EXIT)
			watch_system_call(borrowed, call);
		if (tracee_has_faulted(tracee)) {
			int signal = tracee->signal;
			abandon_call(borrowed);
			return fail(err, "a call in %s raised SIG%s and was dropped; restart the process if it hangs",
				    name, sigabbrev_np(signal));
		}
	} while (!is_at(borrowed, STOP_CALL_ENTRY, STUB_PARKED));
	borrowed->parked = true;
	return true;
}

static bool make_call(struct borrowed *borrowed, long number, const struct remote_call *call, uint64_t *result,
		      struct error *err)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	if (!borrowed->parked)
		return fail_lost(borrowed, err);
	struct system_call first = { .number = number };
	memcpy(first.arguments, call->arguments, sizeof first.arguments);
	registers_prepare_call(&tracee->registers, borrowed->slot.address, borrowed->frame_address, &first,
			       call->function);
	borrowed->parked = false;
	if (!store_frame(borrowed) || !tracee_store_registers(tracee))
		return fail_lost(borrowed, err);
	if (!run_call(borrowed, call, err))
		return false;
	*result = registers_parked_result(&tracee->registers);
	return true;
}

bool borrow_call(struct borrowed *borrowed, const struct remote_call *call, uint64_t *result, struct error *err)
{
	if (!call->function)
		return fail(err, "%s lacks a function that heaptrack needs", borrowed->target->name);
	return make_call(borrowed, SYS_getpid, call, result, err);
}

bool borrow_system_call(struct borrowed *borrowed, const struct system_call *call, long *result, struct error *err)
{
	struct remote_call no_function = { 0 };
	memcpy(no_function.arguments, call->arguments, sizeof call->arguments);
	uint64_t value;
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
	return target_write(borrowed->target, borrowed->scratch, text, length) || fail_lost(borrowed, err);
}

/* Leaves the thread at STUB_LEAVING, with the result of mmap. */
static bool map_stack(struct borrowed *borrowed, long *stack)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	const struct system_call call = {
		SYS_mmap,
		{ 0, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0 },
	};
	registers_prepare_first_call(&tracee->registers, borrowed->slot.address, &call);
	uint64_t left_alone = fault_signals | SIGNAL_BIT(SIGNAL_SETXID);
	if (!tracee_store_registers(tracee) || !tracee_set_signal_mask(tracee, borrowed->signal_mask | ~left_alone))
		return false;
	uint64_t deadline_ms = monotonic_ms() + CALL_WAIT_MS;
	while (!is_at(borrowed, STOP_CALL_EXIT, STUB_SYSTEM_CALL_MADE))
		if (tracee_run(tracee, deadline_ms) >= STOP_NONE)
			return false;
	*stack = registers_result(&tracee->registers);
	return run_to(borrowed, STUB_LEAVING);
}

static bool furnish_stack(struct borrowed *borrowed, uint64_t stack, const struct registers *resume,
			  const struct vector_state *vectors)
{
	uint64_t vector_area = stack + STACK_BYTES;
	borrowed->scratch = vector_area + VECTOR_STATE_MAX_BYTES;
	borrowed->frame_address = stub_frame_address(vector_area);
	borrowed->frame = (struct stub_frame){ .return_address = stub_address(borrowed->slot.address, STUB_RETURNED),
					       .fd_to_close = -1,
					       .errno_address = borrowed->scratch,
					       .dlerror_address = borrowed->scratch,
					       .vector_state = vector_area,
					       .stack = stack,
					       .stack_bytes = MAPPING_BYTES };
	stub_frame_save(&borrowed->frame, resume, vectors);
	return target_write(borrowed->target, vector_area, vectors->bytes, vectors->length) &&
	       stub_slot_tie_to_stack(&borrowed->slot, borrowed->target, borrowed->thread.tracee.tid, stack);
}

/* dlopen would free a message that the program has yet to fetch with dlerror, so that is set aside. */
static bool save_thread_variables(struct borrowed *borrowed, struct error *err)
{
	const struct target *target = borrowed->target;
	const struct modules *modules = &target->modules;
	struct stub_frame *frame = &borrowed->frame;
	const struct remote_call locate = { .function = modules_libc_function(modules, "__errno_location") };
	uint64_t errno_address;
	if (!borrow_call(borrowed, &locate, &errno_address, err))
		return false;
	if (!target_read(target, errno_address, &frame->errno_value, sizeof(int)))
		return fail_lost(borrowed, err);
	frame->errno_address = errno_address;

	struct remote_symbol errno_symbol = module_symbol(modules, modules->libc, "errno");
	struct remote_symbol message = module_symbol(modules, modules->libc, "__libc_dlerror_result");
	uint64_t message_address = errno_address - errno_symbol.address + message.address, none = 0;
	if (!errno_symbol.size || message.size != sizeof none ||
	    !target_read(target, message_address, &frame->dlerror_value, sizeof none))
		return true;
	frame->dlerror_address = message_address;
	return (store_frame(borrowed) && target_write(target, message_address, &none, sizeof none)) ||
	       fail_lost(borrowed, err);
}

static bool take_over(struct borrowed *borrowed, struct error *err)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	const char *name = borrowed->target->name;
	struct vector_state vectors;
	if (!vector_state_read(tracee->tid, &vectors) || !tracee_get_signal_mask(tracee, &borrowed->signal_mask))
		return fail_errno(err, "cannot save the state of a thread of %s", name);
	struct registers resume = borrowed->original;
	blocked_call_rewind(&resume);
	struct stub_image image;
	stub_image_build(&image, &resume, borrowed->signal_mask);
	if (!stub_slot_fill(&borrowed->slot, borrowed->target, tracee->tid, &image)) {
		borrowed->slot.address = 0;
		return fail(err, "cannot place code in %s; start it under heaptrack instead", name);
	}
	long stack;
	if (!map_stack(borrowed, &stack))
		return fail_lost(borrowed, err);
	if (stack < 0 && stack >= -MAX_ERRNO)
		return fail(err, "%s cannot map memory (%s); raise its limits", name, strerror((int)-stack));
	borrowed->parked = furnish_stack(borrowed, stack, &resume, &vectors);
	return save_thread_variables(borrowed, err) && (vector_state_reset(tracee->tid) || fail_lost(borrowed, err));
}

bool borrow_begin(struct borrowed *borrowed, const struct target *target, const struct search_options *options,
		  struct error *err)
{
	*borrowed = (struct borrowed){ .target = target };
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &borrowed->own_signal_mask);
	if (!search_safe_thread(target, options, &borrowed->thread, err)) {
		sigprocmask(SIG_SETMASK, &borrowed->own_signal_mask, NULL);
		return false;
	}
	borrowed->original = borrowed->thread.tracee.registers;
	if (take_over(borrowed, err))
		return true;
	borrow_end(borrowed);
	return false;
}

void borrow_interrupt_blocked_call(struct borrowed *borrowed)
{
	if (blocked_call_is_pending(&borrowed->original))
		registers_set_result(&borrowed->original, -EINTR);
}

/* A call such as ppoll had a signal mask of its own, which is gone until it is made again. A signal that only this
 * mask held back must not end the call. */
static bool must_restart_whatever_comes(const struct borrowed *borrowed)
{
	uint64_t mask_of_call = borrowed->thread.status.blocked_signals;
	struct thread_status now;
	return (mask_of_call & ~borrowed->signal_mask) && thread_status_read(borrowed->thread.tracee.tid, &now) &&
	       !(now.pending_signals & ~mask_of_call);
}

/* The stub restores everything but the last registers. Those we set, with the blocked call still pending, so that
 * the kernel treats a signal that came meanwhile just as if the thread had never left the call. */
static void send_home(struct borrowed *borrowed)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	if (borrowed->parked)
		run_to(borrowed, STUB_LEAVING);
	if (!is_at(borrowed, STOP_CALL_ENTRY, STUB_LEAVING) || !tracee_pause(tracee))
		return;
	tracee->registers = borrowed->original;
	if (borrowed->sleep_forgotten)
		blocked_call_forget_progress(&tracee->registers);
	if (must_restart_whatever_comes(borrowed))
		blocked_call_rewind(&tracee->registers);
	if (tracee_store_registers(tracee))
		stub_slot_clear(&borrowed->slot, borrowed->target, tracee->tid);
}

void borrow_end(struct borrowed *borrowed)
{
	if (borrowed->slot.address)
		send_home(borrowed);
	borrowed->parked = false;
	tracee_detach(&borrowed->thread.tracee);
	borrowed->held_ns = monotonic_ns() - borrowed->thread.stopped_ns;
	sigprocmask(SIG_SETMASK, &borrowed->own_signal_mask, NULL);
}
