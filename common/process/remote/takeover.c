/* The order of the steps matters. We may die after any of them, and the stub must then be able to restore the thread.
 */
#include "common/process/remote/takeover.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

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

bool borrow_is_at(const struct borrowed *borrowed, enum stop stop, enum stub_place place)
{
	const struct tracee *tracee = &borrowed->thread.tracee;
	return tracee->stop == stop && registers_pc(&tracee->registers) == stub_address(borrowed->slot.address, place);
}

bool borrow_fail_lost(const struct borrowed *borrowed, struct error *err)
{
	if (borrowed->thread.tracee.stop == STOP_NONE)
		return fail(
			err,
			"a call in %s has not returned after %d s; the thread will go back to its work when it does",
			borrowed->target->name, CALL_WAIT_MS / 1000);
	return fail(err, "%s has ended or started another program", borrowed->target->name);
}

bool borrow_run_to(struct borrowed *borrowed, enum stub_place place)
{
	uint64_t deadline_ms = monotonic_ms() + CALL_WAIT_MS;
	do {
		enum stop stop = tracee_run(&borrowed->thread.tracee, deadline_ms);
		if (stop == STOP_NONE || stop == STOP_GONE)
			return false;
	} while (!borrow_is_at(borrowed, STOP_CALL_ENTRY, place));
	return true;
}

bool borrow_store_state(const struct borrowed *borrowed)
{
	return target_write(borrowed->target, borrowed->state_address, &borrowed->state, sizeof borrowed->state);
}

void takeover_leave_call(struct borrowed *borrowed)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	registers_prepare_abandon(&tracee->registers, borrowed->slot.address, borrowed->state_address);
	tracee->signal = 0;
	borrowed->parked = tracee_store_registers(tracee) && borrow_run_to(borrowed, STUB_PARKED);
}

/* Leaves the thread at STUB_LEAVING, with the result of mmap, or with the stack that it has from before. */
static bool map_stack(struct borrowed *borrowed, long *stack)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	const struct system_call harmless = { .number = SYS_getpid }, map = {
		SYS_mmap,
		{ 0, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0 },
	};
	registers_prepare_first_call(&tracee->registers, borrowed->slot.address, &borrowed->frame,
				     borrowed->state.stack ? &harmless : &map);
	int setxid_signal = borrowed->target->modules.is_musl ? MUSL_SETXID_SIGNAL : LIBC_SETXID_SIGNAL;
	borrowed->mask_meanwhile = borrowed->signal_mask | ~(fault_signals | SIGNAL_BIT(setxid_signal));
	if (!tracee_store_registers(tracee) || !tracee_set_signal_mask(tracee, borrowed->mask_meanwhile))
		return false;
	uint64_t deadline_ms = monotonic_ms() + CALL_WAIT_MS;
	while (!borrow_is_at(borrowed, STOP_CALL_EXIT, STUB_SYSTEM_CALL_MADE))
		if (tracee_run(tracee, deadline_ms) >= STOP_NONE)
			return false;
	*stack = (long)borrowed->state.stack ?: registers_result(&tracee->registers);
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

bool takeover_begin(struct borrowed *borrowed, struct error *err)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	const char *name = borrowed->target->name;
	borrowed->original = tracee->registers;
	borrowed->sleep_forgotten = false;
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
	code.stack = borrowed->state.stack;
	if (!(code.stack ? stub_slot_rewrite(&borrowed->slot, borrowed->target, tracee->tid, &code)
			 : stub_slot_fill(&borrowed->slot, borrowed->target, tracee->tid, &code))) {
		borrowed->slot.address = 0;
		return fail(err, "cannot place code in %s; start it under heaptrack instead", name);
	}
	long stack;
	if (!map_stack(borrowed, &stack))
		return borrow_fail_lost(borrowed, err);
	if (stack < 0 && stack >= -MAX_ERRNO)
		return fail(err, "%s cannot map memory (%s); raise its limits", name, strerror((int)-stack));
	borrowed->parked = prepare_stack(borrowed, stack, &resume);
	return borrowed->parked || borrow_fail_lost(borrowed, err);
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
bool takeover_end(struct borrowed *borrowed)
{
	struct tracee *tracee = &borrowed->thread.tracee;
	if (borrowed->parked)
		borrow_run_to(borrowed, STUB_LEAVING);
	if (!borrow_is_at(borrowed, STOP_CALL_ENTRY, STUB_LEAVING) ||
	    !tracee_set_signal_mask(tracee, borrowed->signal_mask) ||
	    !(blocked_call_is_pending(&borrowed->original) ? tracee_pause_for_pending_call : tracee_pause)(tracee) ||
	    !vector_state_finish_restoring(tracee->tid, &borrowed->vectors))
		return false;
	tracee->registers = borrowed->original;
	if (borrowed->sleep_forgotten && blocked_call_has_progress(&tracee->registers))
		blocked_call_make_pending(&tracee->registers);
	if (must_restart_whatever_comes(borrowed))
		blocked_call_rewind(&tracee->registers);
	if (!tracee_store_registers(tracee))
		return false;
	/* Old copies of registers would keep blocks from counting as lost. */
	memset(borrowed->frame.bytes, 0, borrowed->frame.length);
	target_write(borrowed->target, borrowed->frame.address, borrowed->frame.bytes, borrowed->frame.length);
	return true;
}
