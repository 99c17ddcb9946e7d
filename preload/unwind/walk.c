#include "preload/unwind/walk.h"

#include "preload/unwind/goroutine.h"

#define WORD_AT(address) (*(const uintptr_t *)(address))

/* The slots that a step reads. One that it does not read is 0. */
struct step_slots {
	uintptr_t sp, address, fp;
};

/* For a step that saves the frame pointer at an offset from the CFA, if at all. */
ALWAYS_INLINE uintptr_t fp_slot(union step step, uintptr_t cfa)
{
	return step.fp_offset ? cfa + step.fp_offset : 0;
}

static bool find_slots(const struct walk_frame *frame, uintptr_t *cfa, struct step_slots *slots)
{
	union step step = frame->step;
	uintptr_t sp = frame->sp, fp = frame->fp;
	*cfa = (step.type == STEP_FROM_SP ? sp : fp) + step.cfa_offset;
	switch (step.type) {
	case STEP_GUESS:
	case STEP_FROM_SP:
	case STEP_FROM_FP:
		*slots = (struct step_slots){ .fp = fp_slot(step, *cfa) };
		/* Code that has switched stacks may have its frame on a lower one. */
		if (step.type == STEP_FROM_FP && *cfa < sp)
			return fp >= MACHINE_MIN_PAGE_BYTES;
		return *cfa > sp && (step.type != STEP_GUESS || !step_is_stray_fp(fp, sp));
	case STEP_REALIGNED:
		*slots = (struct step_slots){ .sp = *cfa, .fp = fp + step.fp_offset };
		return true;
	case STEP_LINK_AT_SP:
	case STEP_LINK_AT_FP:
		*slots = (struct step_slots){ .sp = (step.type == STEP_LINK_AT_SP ? sp : fp) + step_link_offset(step) };
		return slots->sp != 0;
	case STEP_SIGNAL:
		*slots = (struct step_slots){ sp + SIGNAL_SAVED_SP, sp + SIGNAL_SAVED_PC, sp + SIGNAL_SAVED_FP };
		return true;
	default:
		return false;
	}
}

/* Makes the caller's stack pointer of the link that has been loaded into it. */
static bool follow_link(const struct walk_frame *frame, uintptr_t *sp, struct step_slots *slots)
{
	*sp += step_link_addend(frame->step);
	slots->fp = fp_slot(frame->step, *sp);
	return *sp != frame->sp;
}

/* A frame pointer that leads down is believed only if it leads back to the thread's own stack, or into a module. */
static bool has_switched_upwards(const struct stack_reader *reader, const struct walk_frame *frame,
				 const struct walk_frame *caller)
{
	struct address_range module;
	return (stack_reader_is_own(reader, caller->sp) && !stack_reader_is_own(reader, frame->sp)) ||
	       libc_find_module(caller->address, &module);
}

/* Any step, with every read made sure of. Fails where the stack ends. */
static bool step_carefully(struct stack_reader *reader, const struct walk_frame *frame, struct walk_frame *caller)
{
	struct step_slots slots;
	caller->fp = frame->fp;
	if (!find_slots(frame, &caller->sp, &slots) ||
	    (slots.sp && !stack_reader_load(reader, slots.sp, &caller->sp)) ||
	    (step_has_link(frame->step) && !follow_link(frame, &caller->sp, &slots)))
		return false;
	/* A frame pointer that leads far may lead to another stack, which may be gone. */
	bool by_table = frame->step.type == STEP_FROM_SP ||
			(frame->step.type == STEP_FROM_FP && caller->sp - frame->sp <= STEP_GUESS_REACH_BYTES);
	uintptr_t return_slot = slots.address ?: caller->sp + step_return_offset(frame->step);
	if (by_table)
		stack_reader_enter_frame(reader, frame->address, frame->sp, caller->sp, return_slot);
	if (!stack_reader_load(reader, return_slot, &caller->address) ||
	    (slots.fp && !stack_reader_load(reader, slots.fp, &caller->fp)))
		return false;
	caller->address = machine_unsigned_address(caller->address) + (frame->step.type == STEP_SIGNAL);
	if (frame->step.type == STEP_FROM_FP && caller->sp < frame->sp && !has_switched_upwards(reader, frame, caller))
		return false;
	/* A later walk makes sure of the pages from its first known frame up to `known_end`, and of no others. */
	reader->is_repeatable &=
		caller->sp > MAX(frame->sp, MAX(slots.sp, MAX(slots.fp, slots.address))) &&
		(frame->step.type != STEP_SIGNAL || stack_reader_is_own(reader, frame->sp) ||
		 caller->sp < reader->window_end) &&
		(!step_has_link(frame->step) || MIN(MIN(slots.sp, return_slot), slots.fp ?: UINTPTR_MAX) >= frame->sp);
	stack_reader_leave_frame(reader, caller->sp, by_table);
	return true;
}

/* Leaves the caller after the frame, or with the same stack pointer and an address of 0 if there is none. */
static NOINLINE void leave_carefully(struct walk *walk, struct walk_frame *frame)
{
	if (step_carefully(&walk->reader, frame, frame + 1))
		return;
	frame[1] = (struct walk_frame){ .sp = frame->sp };
	/* No check would notice when a link begins to lead somewhere. */
	walk->reader.is_repeatable &= !step_has_link(frame->step);
	if (frame->step.type <= STEP_FROM_FP)
		frame->step = (union step){ .type = STEP_DEAD_END };
}

/* Checks are added after `last`, which is returned anew. */
ALWAYS_INLINE struct word_check *add_check(struct word_check *last, uintptr_t slot, uintptr_t value)
{
	last[1] = (struct word_check){ (const uintptr_t *)slot, value };
	return last + 1;
}

/* A frame's address has lost its signature, so the slot is read again. */
ALWAYS_INLINE struct word_check *add_return_check(struct word_check *last, uintptr_t slot, uintptr_t address)
{
	return add_check(last, slot, MACHINE_SIGNS_RETURN_ADDRESSES ? WORD_AT(slot) : address);
}

static NOINLINE struct word_check *add_unusual_checks(const struct walk_frame *frame, struct word_check *last,
						      bool caller_depends_on_fp)
{
	const struct walk_frame *caller = frame + 1;
	struct step_slots slots;
	uintptr_t cfa;
	if (caller->sp == frame->sp || !find_slots(frame, &cfa, &slots))
		return last;
	uintptr_t saved_sp = caller->sp;
	if (step_has_link(frame->step)) {
		saved_sp -= step_link_addend(frame->step);
		slots.fp = fp_slot(frame->step, caller->sp);
	}
	if (caller_depends_on_fp && slots.fp)
		last = add_check(last, slots.fp, caller->fp);
	last = add_return_check(last, slots.address ?: caller->sp + step_return_offset(frame->step),
				caller->address - (frame->step.type == STEP_SIGNAL));
	return slots.sp ? add_check(last, slots.sp, saved_sp) : last;
}

/* Puts the fresh frames on top of `known`, for the next walk to meet. `frame` is the one after them. */
ALWAYS_INLINE void remember(struct walk *walk, struct walk_frame *known, const struct walk_frame *frame)
{
	struct word_check *last = known->last_check;
	uintptr_t depends_on_fp = known->needed_fp != 0;
	while (frame-- != walk->fresh) {
		uint16_t type = frame->step.type;
		if (LIKELY(type <= STEP_FROM_FP)) {
			if (depends_on_fp && frame->step.fp_offset) {
				last = add_check(last, frame[1].sp + frame->step.fp_offset, frame[1].fp);
				depends_on_fp = false;
			}
			last = add_return_check(last, frame[1].sp + step_return_offset(frame->step), frame[1].address);
			depends_on_fp |= type - STEP_FROM_SP;
		} else {
			last = add_unusual_checks(frame, last, depends_on_fp);
			depends_on_fp = type == STEP_LINK_AT_SP ? depends_on_fp && !frame->step.fp_offset
								: type != STEP_SIGNAL && type != STEP_OUTERMOST;
		}
		*++known = (struct walk_frame){ frame->sp, frame->address,
						.needed_fp = walk_needed_fp(frame->fp) & -depends_on_fp,
						.last_check = last };
	}
}

/* Whether the checks of the known frames from `sp` outwards can be run without a fault. */
ALWAYS_INLINE bool may_run_checks(struct walk *walk, uintptr_t sp)
{
	const struct stack_reader *reader = &walk->reader;
	return LIKELY(walk->known_end < reader->window_end) ||
	       (reader->window_end && !reader->has_guessed &&
		readable_span_again(&walk->checked_range, sp, walk->known_end));
}

/* The same C frames can have any Go callers, and those can move, so no checks can vouch for such a stack. It is walked
 * whole each time, and is remembered only so that its outer frames need not be sent again. */
static void remember_without_checks(struct walk *walk, size_t count)
{
	size_t kept = 0;
	for (; kept < MIN(count - 1, walk->known_count); kept++) {
		const struct walk_frame *frame = &walk->fresh[count - 1 - kept], *known = &walk->known[kept + 1];
		if (frame->address != known->address || frame->sp != known->sp || known->needed_fp != WALK_NO_FP)
			break;
	}
	for (size_t depth = kept + 1; depth <= count; depth++) {
		const struct walk_frame *frame = &walk->fresh[count - depth];
		walk->known[depth] = (struct walk_frame){ frame->sp, frame->address, .needed_fp = WALK_NO_FP,
							  .last_check = walk->checks };
	}
	walk->kept_count = kept;
	walk->fresh_count = count - kept;
	walk->known_count = count;
	walk->known_end = WALK_THROUGH_GO;
}

ALWAYS_INLINE union step step_at(struct walk *walk, uintptr_t address)
{
	union step step = step_table_find(walk->tables->steps, address);
	return LIKELY(step.type != STEP_UNKNOWN) ? step : walk_learn_step(walk, address);
}

/* Ends a walk whose latest fresh frame is a call from Go. */
static bool walk_through_go(struct walk *walk, struct walk_frame *frame, bool is_live)
{
	if (!MACHINE_FOLLOWS_GOROUTINES) {
		frame[1] = (struct walk_frame){ UINTPTR_MAX, .address = WIRE_FRAME_CUT };
		remember_without_checks(walk, frame + 2 - walk->fresh);
		return true;
	}
	struct goroutine goroutine = { .is_live = is_live };
	struct stack_reader *reader = &walk->reader;
	reader->has_guessed = true;
	if (!address_range_holds(walk->go_module, frame->address)) {
		const struct known_module *module = walk_find_module(walk, frame->address);
		walk->go_module = module ? module->range : (struct address_range){ 0 };
	}
	const struct walk_frame *limit = &walk->fresh[WIRE_MAX_FRAMES - 1];
	for (bool has_caller = true; has_caller; frame++) {
		if (goroutine_holds(&goroutine, frame))
			frame = goroutine_step_quickly(&goroutine, walk->go_module, frame, limit);
		if (!walk_may_be_code(frame->address))
			break;
		if (frame == limit) {
			walk_cut(walk);
			walk->known_end = WALK_THROUGH_GO;
			return true;
		}
		/* Go's frames need no step, but the collector must know their module. The first frame has its step. */
		bool is_held = goroutine_holds(&goroutine, frame);
		if (goroutine.record && !(is_held && address_range_holds(walk->go_module, frame->address)) &&
		    (frame->step = step_at(walk, frame->address)).type == STEP_UNKNOWN)
			return false;
		if (is_held) {
			has_caller = frame->fp && goroutine_step(&goroutine, reader, frame, frame + 1);
			/* Users of the result count on stack pointers that never fall. */
			frame->sp = goroutine.host_sp;
		} else if (frame->step.type == STEP_GOROUTINE) {
			has_caller = goroutine_enter(&goroutine, reader, frame, frame + 1);
		} else {
			has_caller = step_carefully(reader, frame, frame + 1);
		}
	}
	if (reader->is_blind)
		return false;
	remember_without_checks(walk, frame - walk->fresh);
	return true;
}

/* Ends a walk whose latest fresh frame has STEP_COMPLEX or STEP_GOROUTINE. */
static NOINLINE bool walk_unusually(struct walk *walk, const struct call_frame *start, struct walk_frame *frame)
{
	if (frame->step.type == STEP_GOROUTINE) {
		const struct walk_frame *inner = walk->fresh;
		while (inner != frame && inner->step.type != STEP_GUESS && inner->step.type != STEP_COMPLEX &&
		       !step_has_link(inner->step))
			inner++;
		return walk_through_go(walk, frame, inner == frame);
	}
	if (!slow_walk_stack(walk, start))
		return false;
	if (!walk->fresh_count || walk->fresh_count == WIRE_MAX_FRAMES)
		return true;
	frame = &walk->fresh[walk->fresh_count - 1];
	frame->fp = walk->registers[REGISTER_FP];
	frame->step = step_at(walk, frame->address);
	return frame->step.type != STEP_GOROUTINE || walk_through_go(walk, frame, false);
}

void walk_reset(struct walk *walk, struct walk_tables *tables, long tid)
{
	walk->tables = tables;
	walk->go_module = (struct address_range){ 0 };
	walk->checked_range = (struct readable_range){ 0 };
	walk->reader.tid = tid;
	walk->reader.is_blind = false;
	walk->reader.own_stack = libc_thread_stack(machine_thread_pointer());
	walk->known[0] = (struct walk_frame){ .sp = UINTPTR_MAX, .last_check = walk->checks };
	walk->checks[0] = (struct word_check){ &walk->known[0].sp, 0 };
	walk_forget(walk);
}

bool walk_stack(struct walk *walk, const struct call_frame *frame)
{
	uintptr_t sp = call_frame_sp(frame), address = frame->return_address, fp = frame->caller_frame_pointer;
	struct step_table *steps = atomic_load_explicit(&walk->tables->steps, memory_order_acquire);
	struct walk_frame *fresh = walk->fresh, *known = &walk->known[walk->known_count];
	stack_reader_begin(&walk->reader, sp - sizeof(uintptr_t));
	for (;;) {
		while (known->sp < sp)
			known--;
		fresh->sp = sp;
		fresh->address = address;
		fresh->fp = fp;
		if (known->address == address && known->sp == sp &&
		    (!known->needed_fp || known->needed_fp == walk_needed_fp(fp))) {
			bool may_run = may_run_checks(walk, sp);
			const struct word_check *failed =
				may_run ? word_check_find_failing(known->last_check) : walk->checks;
			if (LIKELY(may_run && failed == walk->checks &&
				   (known - walk->known) + (fresh - walk->fresh) < WIRE_MAX_FRAMES))
				break;
			while (known != walk->known && known->last_check >= failed)
				known--;
		}
		if (UNLIKELY(fresh == &walk->fresh[WIRE_MAX_FRAMES - 1])) {
			walk_cut(walk);
			return true;
		}
		union step step = step_table_find(steps, address);
		if (UNLIKELY(step.type == STEP_UNKNOWN) && (step = walk_learn_step(walk, address)).type == STEP_UNKNOWN)
			return false;
		if (!MACHINE_FRAME_POINTER_GIVES_SP && fresh != walk->fresh &&
		    UNLIKELY(fresh[-1].step.type == STEP_GUESS))
			step = step_after_guess(step, fp - sp);
		fresh++->step.bits = step.bits;
		uintptr_t cfa = sp + step.cfa_offset;
		if (step.type != STEP_FROM_SP) {
			cfa = fp + step.cfa_offset;
			if (UNLIKELY(step.type != STEP_FROM_FP ||
				     cfa < sp - MIN(step.fp_offset, step_return_offset(step))))
				cfa = UINTPTR_MAX;
		}
		if (LIKELY(cfa < walk->reader.window_end)) {
			uintptr_t saved_fp = WORD_AT(cfa + step.fp_offset);
			fp = machine_select(step.fp_offset, saved_fp, fp);
			address = machine_unsigned_address(WORD_AT(cfa + step_return_offset(step)));
			sp = cfa;
		} else {
			if (LIKELY(step.type < STEP_COMPLEX))
				leave_carefully(walk, fresh - 1);
			else if (step.type != STEP_COMPLEX || !slow_walk_leave_frame(walk, frame, fresh - 1))
				return walk_unusually(walk, frame, fresh - 1);
			if (UNLIKELY(walk->reader.is_blind))
				return false;
			sp = fresh->sp;
			fp = fresh->fp;
			address = fresh->address;
		}
		if (UNLIKELY(!walk_may_be_code(address))) {
			*fresh = (struct walk_frame){ .sp = sp, .address = address };
			known = walk->known;
			walk->known_end = sp;
			walk->ends_at_stray_fp =
				fresh[-1].step.type == STEP_GUESS && step_is_stray_fp(fresh[-1].fp, fresh[-1].sp);
			break;
		}
	}
	walk->kept_count = known - walk->known;
	walk->fresh_count = fresh - walk->fresh;
	walk->known_count = 0;
	if (LIKELY(walk->reader.is_repeatable)) {
		walk->known_count = walk->kept_count + walk->fresh_count;
		remember(walk, known, fresh);
	}
	return true;
}

bool walk_find_stray_fp(const struct walk *walk, const struct word_check **check)
{
	if (!walk->ends_at_stray_fp)
		return false;
	struct step_table *steps = atomic_load_explicit(&walk->tables->steps, memory_order_acquire);
	*check = NULL;
	for (size_t depth = 2; depth <= walk->known_count && !*check; depth++) {
		union step step = step_table_find(steps, walk->known[depth].address);
		/* A frame that saves the register has a value of its own there. Any other must not use it. */
		if (step.type != STEP_FROM_SP && (step.type != STEP_FROM_FP || !step.fp_offset))
			return false;
		if (step.fp_offset)
			*check = walk->known[depth - 1].last_check + 1;
	}
	return true;
}

bool walk_find_function(struct walk *walk, uintptr_t address, struct address_range *function)
{
	const struct known_module *module = walk_find_module(walk, address);
	if (!module || !cfi_find(&module->tables, address, &walk->cfi))
		return false;
	*function = (struct address_range){ walk->cfi.function_start, walk->cfi.function_end };
	return true;
}
