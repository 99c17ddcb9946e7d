#include "preload/unwind/walk.h"

#define WORD_AT(address) (*(const uintptr_t *)(address))

/* The slots that a step reads. One that it does not read is 0. */
struct step_slots {
	uintptr_t sp, address, fp;
};

/* A frame pointer in a form that is never 0. One that differs only in its lowest bit is no frame pointer either way. */
ALWAYS_INLINE uintptr_t needed(uintptr_t fp)
{
	return fp | 1;
}

/* Returns the first check that fails. The list begins with one that always does. */
ALWAYS_INLINE const struct walk_check *run_checks(const struct walk_check *check)
{
	for (;; check -= 4) {
#pragma GCC unroll 4
		for (int i = 0; i < 4; i++)
			if (UNLIKELY(*check[-i].slot != check[-i].value))
				return check - i;
	}
}

static bool find_slots(const struct walk_frame *frame, uintptr_t *cfa, struct step_slots *slots)
{
	union step step = frame->step;
	uintptr_t sp = frame->sp, fp = frame->fp;
	*cfa = (step.kind == STEP_FROM_SP ? sp : fp) + step.cfa_offset;
	switch (step.kind) {
	case STEP_GUESS:
	case STEP_FROM_SP:
	case STEP_FROM_FP:
		*slots = (struct step_slots){ .fp = step.fp_offset ? *cfa + step.fp_offset : 0 };
		return *cfa > sp && (step.kind != STEP_GUESS || fp - sp <= STEP_GUESS_REACH_BYTES);
	case STEP_REALIGNED:
		*slots = (struct step_slots){ .sp = *cfa, .fp = fp + step.fp_offset };
		return true;
	case STEP_SIGNAL:
		*slots = (struct step_slots){ sp + SIGNAL_SAVED_SP, sp + SIGNAL_SAVED_PC, sp + SIGNAL_SAVED_FP };
		return true;
	default:
		return false;
	}
}

/* Any step, with every read made sure of. Fails where the stack ends. */
static NOINLINE bool step_carefully(struct walk *walk, const struct walk_frame *frame, struct walk_frame *caller,
				    struct step_slots *slots)
{
	caller->fp = frame->fp;
	if (!find_slots(frame, &caller->sp, slots) ||
	    (slots->sp && !readable_load(&walk->pages, slots->sp, &caller->sp)))
		return false;
	if (!slots->address)
		slots->address = caller->sp - sizeof(uintptr_t);
	if (!readable_load(&walk->pages, slots->address, &caller->address) ||
	    (slots->fp && !readable_load(&walk->pages, slots->fp, &caller->fp)))
		return false;
	caller->address += frame->step.kind == STEP_SIGNAL;
	return true;
}

/* Leaves the caller after the frame, with an address of 0 if there is none. */
static NOINLINE void leave_carefully(struct walk *walk, struct walk_frame *frame)
{
	struct step_slots slots;
	if (step_carefully(walk, frame, frame + 1, &slots)) {
		readable_move_window(&walk->pages, frame[1].sp);
		return;
	}
	frame[1].address = 0;
	if (frame->step.kind <= STEP_FROM_FP)
		frame->step = (union step){ .kind = STEP_DEAD_END };
}

/* Checks are added after `last`, which is returned anew. */
ALWAYS_INLINE struct walk_check *add_check(struct walk_check *last, uintptr_t slot)
{
	last[1] = (struct walk_check){ (const uintptr_t *)slot, WORD_AT(slot) };
	return last + 1;
}

static NOINLINE struct walk_check *add_unusual_checks(struct walk *walk, const struct walk_frame *frame,
						      struct walk_check *last, bool caller_depends_on_fp)
{
	struct walk_frame caller;
	struct step_slots slots;
	if (!step_carefully(walk, frame, &caller, &slots))
		return last;
	if (caller_depends_on_fp && slots.fp)
		last = add_check(last, slots.fp);
	last = add_check(last, slots.address);
	return slots.sp ? add_check(last, slots.sp) : last;
}

/* Puts the fresh frames on top of `known`, for the next walk to meet. `frame` is the one after them. */
ALWAYS_INLINE void remember(struct walk *walk, struct walk_frame *known, const struct walk_frame *frame)
{
	struct walk_check *last = known->last_check;
	uintptr_t depends_on_fp = known->needed_fp != 0;
	while (frame-- != walk->fresh) {
		uint16_t kind = frame->step.kind;
		if (LIKELY(kind <= STEP_FROM_FP)) {
			if (depends_on_fp && frame->step.fp_offset) {
				last = add_check(last, frame[1].sp + frame->step.fp_offset);
				depends_on_fp = false;
			}
			*++last = (struct walk_check){ (const uintptr_t *)frame[1].sp - 1, frame[1].address };
			depends_on_fp |= kind - STEP_FROM_SP;
		} else {
			last = add_unusual_checks(walk, frame, last, depends_on_fp);
			depends_on_fp = kind != STEP_SIGNAL && kind != STEP_OUTERMOST;
		}
		*++known = (struct walk_frame){ frame->sp, frame->address,
						.needed_fp = needed(frame->fp) & -depends_on_fp, .last_check = last };
	}
}

static NOINLINE void prepare(struct walk *walk, uintptr_t sp)
{
	readable_move_window(&walk->pages, sp);
	walk->known[0] = (struct walk_frame){ .sp = UINTPTR_MAX, .last_check = walk->checks };
	walk->checks[0] = (struct walk_check){ &walk->known[0].sp, 0 };
}

void walk_stack(struct walk *walk, struct step_table *steps, const struct call_frame *frame)
{
	uintptr_t sp = (uintptr_t)(frame + 1), address = frame->return_address, fp = frame->caller_frame_pointer;
	if (UNLIKELY(!walk->depth || !readable_window_holds(&walk->pages, sp)))
		prepare(walk, sp);
	struct walk_frame *fresh = walk->fresh, *known = &walk->known[walk->depth];
	for (;;) {
		while (known->sp < sp)
			known--;
		fresh->sp = sp;
		fresh->address = address;
		if (known->address == address && known->sp == sp &&
		    (!known->needed_fp || known->needed_fp == needed(fp))) {
			const struct walk_check *failed = run_checks(known->last_check);
			if (LIKELY(failed == walk->checks &&
				   (known - walk->known) + (fresh - walk->fresh) < WIRE_MAX_FRAMES))
				break;
			while (known != walk->known && known->last_check >= failed)
				known--;
		}
		if (UNLIKELY(fresh == &walk->fresh[WIRE_MAX_FRAMES - 1])) {
			walk_cut(walk);
			return;
		}
		union step step = step_table_find(steps, address);
		if (UNLIKELY(step.kind == STEP_UNKNOWN))
			step = walk_learn_step(walk, address);
		fresh->fp = fp;
		fresh++->step.bits = step.bits;
		uintptr_t cfa = sp + step.cfa_offset;
		if (step.kind != STEP_FROM_SP) {
			cfa = fp + step.cfa_offset;
			if (UNLIKELY(step.kind != STEP_FROM_FP ||
				     cfa < sp + MAX(-step.fp_offset, (int)sizeof(uintptr_t))))
				cfa = UINTPTR_MAX;
		}
		if (LIKELY(cfa < walk->pages.window_end)) {
			uintptr_t saved_fp = WORD_AT(cfa + step.fp_offset);
			fp = machine_select(step.fp_offset, saved_fp, fp);
			address = WORD_AT(cfa - sizeof(uintptr_t));
			sp = cfa;
		} else if (step.kind == STEP_COMPLEX) {
			walk_stack_slowly(walk, frame);
			return;
		} else {
			leave_carefully(walk, fresh - 1);
			sp = fresh->sp;
			fp = fresh->fp;
			address = fresh->address;
		}
		if (UNLIKELY(address < WIRE_PAGE_BYTES)) {
			*fresh = (struct walk_frame){ .sp = sp, .address = address };
			known = walk->known;
			break;
		}
	}
	walk->kept_count = known - walk->known;
	walk->fresh_count = fresh - walk->fresh;
	walk->depth = walk->kept_count + walk->fresh_count;
	remember(walk, known, fresh);
}
