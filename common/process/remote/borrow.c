/* The order of the steps matters. We may die after any of them, and the stub must then be able to restore the thread.
 */
#include "common/process/remote/borrow.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/remote/blocked_call.h"
#include "common/process/remote/frame_room.h"

enum {
	STACK_BYTES = 256 * 1024,
	MAPPING_BYTES = STACK_BYTES + VECTOR_STATE_MAX_BYTES + BORROW_SCRATCH_BYTES,
	MAX_ERRNO = 4095,
};

/* A fault while its signal is blocked would make the kernel reset the program's handler. */
static const uint64_t fault_signals = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
				      SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);

/* Leaves the thread at STUB_LEAVING, with the result of mmap. */
static bool map_stack(struct borrowed *borrowed, long *stack)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	const struct system_call call = {
		SYS_mmap,
		{ 0, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0 },
	};
	registers_prepare_first_call(&tracee->registers, borrowed->slot.address, &borrowed->frame, &call);
	int setxid_signal = borrowed->target->modules.is_musl ? MUSL_SETXID_SIGNAL : LIBC_SETXID_SIGNAL;
	borrowed->mask_meanwhile = borrowed->signal_mask | ~(fault_signals | SIGNAL_BIT(setxid_signal));
	if (!tracee_store_registers(tracee) || !tracee_set_signal_mask(tracee, borrowed->mask_meanwhile))
		return false;
	uint64_t deadline_ms = monotonic_ms() + CALL_WAIT_MS;
	while (!borrow_is_at(borrowed, STOP_CALL_EXIT, STUB_SYSTEM_CALL_MADE))
		if (tracee_run(tracee, deadline_ms) >= STOP_NONE)
			return false;
	*stack = registers_result(&tracee->registers);
	return borrow_run_to(borrowed, STUB_LEAVING);
}

static bool prepare_stack(struct borrowed *borrowed, uint64_t stack, const struct registers *resume)
{
	const struct vector_state *vectors = &borrowed->vectors;
	uint64_t vector_area = stack + STACK_BYTES;
	borrowed->scratch = vector_area + VECTOR_STATE_MAX_BYTES;
	borrowed->state_address = stub_state_address(vector_area);
	borrowed->state = (struct stub_state){ .fd_to_close = -1,
					       .errno_address = borrowed->scratch,
					       .dlerror_address = borrowed->scratch,
					       .vector_state = vector_area,
					       .stack = stack,
					       .stack_bytes = MAPPING_BYTES };
	stub_state_save(&borrowed->state, resume, vectors, &borrowed->frame);
	return target_write(borrowed->target, vector_area, vectors->bytes, vectors->length) &&
	       stub_slot_tie_to_stack(&borrowed->slot, borrowed->target, borrowed->thread.tracee.tid, stack);
}

/* dlopen would free a message that the program has yet to fetch with dlerror, so that is set aside. */
static bool save_thread_variables(struct borrowed *borrowed, struct error *err)
{
	const struct target *target = borrowed->target;
	const struct modules *modules = &target->modules;
	struct stub_state *state = &borrowed->state;
	const struct remote_call locate = { .function = modules_libc_function(modules, "__errno_location") };
	uint64_t errno_address;
	if (!borrow_call(borrowed, &locate, &errno_address, err))
		return false;
	if (!target_read(target, errno_address, &state->errno_value, sizeof(int)))
		return borrow_fail_lost(borrowed, err);
	state->errno_address = errno_address;

	struct remote_symbol errno_symbol = module_symbol(modules, modules->libc, "errno");
	struct remote_symbol message = module_symbol(modules, modules->libc, LIBC_DLERROR_VARIABLE);
	uint64_t message_address = errno_address - errno_symbol.address + message.address, none = 0;
	if (!errno_symbol.size || message.size != sizeof none ||
	    !target_read(target, message_address, &state->dlerror_value, sizeof none))
		return true;
	state->dlerror_address = message_address;
	return (borrow_store_state(borrowed) && target_write(target, message_address, &none, sizeof none)) ||
	       borrow_fail_lost(borrowed, err);
}

static bool is_known_allocator(const struct modules *modules, const struct module *module)
{
	return module_symbol(modules, module, "mallctl").address ||
	       module_symbol(modules, module, "tc_malloc").address ||
	       module_symbol(modules, module, "mi_malloc").address;
}

static bool has_unknown_allocator(const struct modules *modules)
{
	for (size_t i = 0; i < modules->all.count; i++)
		if (modules->all.items[i].role == MODULE_ALLOCATOR &&
		    !is_known_allocator(modules, &modules->all.items[i]))
			return true;
	return modules->program_has_allocator;
}

/* Stopping at every system call makes a long function several times slower. It can run freely if the stub announces
 * its return with a signal, which must be one that does nothing should we be gone. */
static bool choose_announcement(struct borrowed *borrowed, struct error *err)
{
	static const int ignored_by_default[] = { SIGURG, SIGWINCH };
	const struct thread_status *status = &borrowed->thread.status;
	/* An unknown allocator might sleep while it waits for a lock, and we would have to see that. */
	if (blocked_call_has_progress(&borrowed->original) && has_unknown_allocator(&borrowed->target->modules))
		return true;
	long refusal = 0;
	const struct system_call trial = { SYS_tkill, { status->inner_tid, 0 } };
	if (status->seccomp_mode && !borrow_system_call(borrowed, &trial, &refusal, err))
		return false;
	for (size_t i = 0; !refusal && !borrowed->announcement && i < ARRAY_LENGTH(ignored_by_default); i++)
		if (!((status->caught_signals | status->pending_signals) & SIGNAL_BIT(ignored_by_default[i])) &&
		    !borrow_is_forbidden(
			    borrowed, &(struct system_call){ SYS_tkill, { status->inner_tid, ignored_by_default[i] } }))
			borrowed->announcement = ignored_by_default[i];
	return true;
}

static bool place_frame(struct borrowed *borrowed, const struct registers *resume)
{
	struct stub_frame *frame = &borrowed->frame;
	if (!stub_frame_build(frame, resume, &borrowed->vectors, borrowed->signal_mask))
		return false;
	if (!frame->length)
		return true;
	frame->address = frame_room_find(borrowed->target, &borrowed->thread.tracee, frame->length);
	return frame->address && target_write(borrowed->target, frame->address, frame->bytes, frame->length);
}

static bool take_over(struct borrowed *borrowed, struct error *err)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	const char *name = borrowed->target->name;
	if (!vector_state_read(tracee->tid, &borrowed->vectors) ||
	    !tracee_get_signal_mask(tracee, &borrowed->signal_mask))
		return fail_errno(err, "cannot save the state of a thread of %s", name);
	struct registers resume = borrowed->original;
	if (!STUB_KEEPS_SLEEP && blocked_call_has_progress(&resume))
		blocked_call_make_pending(&resume);
	blocked_call_rewind(&resume);
	if (!place_frame(borrowed, &resume))
		return fail(err, "a thread of %s has no room on its stack; try again, or start it under heaptrack",
			    name);
	struct stub_code code;
	stub_code_build(&code, &resume, borrowed->signal_mask);
	if (!stub_slot_fill(&borrowed->slot, borrowed->target, tracee->tid, &code)) {
		borrowed->slot.address = 0;
		return fail(err, "cannot place code in %s; start it under heaptrack instead", name);
	}
	long stack;
	if (!map_stack(borrowed, &stack))
		return borrow_fail_lost(borrowed, err);
	if (stack < 0 && stack >= -MAX_ERRNO)
		return fail(err, "%s cannot map memory (%s); raise its limits", name, strerror((int)-stack));
	borrowed->parked = prepare_stack(borrowed, stack, &resume);
	return save_thread_variables(borrowed, err) && choose_announcement(borrowed, err) &&
	       (vector_state_reset(tracee->tid) || borrow_fail_lost(borrowed, err));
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
static void restore_thread(struct borrowed *borrowed)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	if (borrowed->parked)
		borrow_run_to(borrowed, STUB_LEAVING);
	if (!borrow_is_at(borrowed, STOP_CALL_ENTRY, STUB_LEAVING) ||
	    !tracee_set_signal_mask(tracee, borrowed->signal_mask) ||
	    !(blocked_call_is_pending(&borrowed->original) ? tracee_pause_for_pending_call : tracee_pause)(tracee) ||
	    !vector_state_finish_restoring(tracee->tid, &borrowed->vectors))
		return;
	tracee->registers = borrowed->original;
	if (borrowed->sleep_forgotten && blocked_call_has_progress(&tracee->registers))
		blocked_call_make_pending(&tracee->registers);
	if (must_restart_whatever_comes(borrowed))
		blocked_call_rewind(&tracee->registers);
	if (!tracee_store_registers(tracee))
		return;
	stub_slot_clear(&borrowed->slot, borrowed->target, tracee->tid);
	/* Old copies of registers would keep blocks from counting as lost. */
	memset(borrowed->frame.bytes, 0, borrowed->frame.length);
	target_write(borrowed->target, borrowed->frame.address, borrowed->frame.bytes, borrowed->frame.length);
}

void borrow_end(struct borrowed *borrowed)
{
	if (borrowed->slot.address)
		restore_thread(borrowed);
	borrowed->parked = false;
	tracee_detach(&borrowed->thread.tracee);
	seccomp_filters_deinit(&borrowed->thread.filters);
	borrowed->held_ns = monotonic_ns() - borrowed->thread.stopped_ns;
	sigprocmask(SIG_SETMASK, &borrowed->own_signal_mask, NULL);
}
