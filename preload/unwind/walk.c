#include "preload/unwind/walk.h"

#define WORD_AT(address) (*(const uintptr_t *)(address))

/* The slots that a step reads. One that it does not read is 0. */
struct step_slots {
	uintptr_t sp, address, fp;
};

/* Returns the number of checks left when one fails, so 0 if all hold. */
ALWAYS_INLINE size_t run_checks(const struct walk_check *checks, size_t count)
{
#pragma GCC unroll 4
	for (; count; count--)
		if (UNLIKELY(*checks[count - 1].slot != checks[count - 1].value))
			break;
	return count;
}

/* Fails where the stack ends. */
static NOINLINE bool step_unusually(struct walk *walk, const struct walk_frame *frame, struct walk_frame *caller,
				    struct step_slots *slots)
{
	union step step = frame->step;
	uintptr_t sp = frame->sp, fp = frame->fp;
	if (step.kind == STEP_SIGNAL)
		*slots = (struct step_slots){ sp + SIGNAL_SAVED_SP, sp + SIGNAL_SAVED_PC, sp + SIGNAL_SAVED_FP };
	else if (step.kind == STEP_REALIGNED)
		*slots = (struct step_slots){ .sp = fp + step.cfa_offset, .fp = fp + step.fp_offset };
	else if (step.kind == STEP_GUESS && fp - sp <= STEP_GUESS_REACH_BYTES)
		*slots = (struct step_slots){ .fp = fp };
	else
		return false;
	caller->sp = fp + step.cfa_offset;
	if (slots->sp && !readable_load(&walk->pages, slots->sp, &caller->sp))
		return false;
	if (!slots->address)
		slots->address = caller->sp - sizeof(uintptr_t);
	if (!readable_load(&walk->pages, slots->address, &caller->address) ||
	    !readable_load(&walk->pages, slots->fp, &caller->fp))
		return false;
	caller->address += step.kind == STEP_SIGNAL;
	return true;
}

ALWAYS_INLINE struct walk_check *add_check(struct walk_check *check, uintptr_t slot, bool wanted)
{
	*check = (struct walk_check){ (const uintptr_t *)slot, WORD_AT(slot) };
	return check + wanted;
}

static NOINLINE struct walk_check *add_unusual_checks(struct walk *walk, const struct walk_frame *frame,
						      struct walk_check *check, bool caller_depends_on_fp)
{
	struct walk_frame caller;
	struct step_slots slots;
	if (!step_unusually(walk, frame, &caller, &slots))
		return check;
	check = add_check(check, slots.fp, caller_depends_on_fp);
	check = add_check(check, slots.address, true);
	return slots.sp ? add_check(check, slots.sp, true) : check;
}

ALWAYS_INLINE bool is_plain(union step step)
{
	return step.kind <= STEP_FROM_FP;
}

ALWAYS_INLINE uintptr_t plain_cfa(union step step, uintptr_t sp, uintptr_t fp)
{
	return (step.kind == STEP_FROM_FP ? fp : sp) + step.cfa_offset;
}

/* Where the function leaves the frame pointer alone, this is the return address's slot, which is as safe to read. */
ALWAYS_INLINE uintptr_t plain_fp_slot(union step step, uintptr_t cfa)
{
	return cfa + (step.fp_offset ? step.fp_offset : -(int)sizeof(uintptr_t));
}

/* Puts the fresh frames on top of the kept ones, for the next walk to meet. */
ALWAYS_INLINE void remember(struct walk *walk, size_t kept_count, size_t fresh_count)
{
	struct walk_frame *known = &walk->known[kept_count];
	struct walk_check *check = &walk->checks[known->check_count];
	bool depends_on_fp = known->depends_on_fp;
	for (const struct walk_frame *frame = &walk->fresh[fresh_count]; frame-- != walk->fresh;) {
		union step step = frame->step;
		if (LIKELY(is_plain(step))) {
			uintptr_t cfa = plain_cfa(step, frame->sp, frame->fp);
			check = add_check(check, plain_fp_slot(step, cfa), depends_on_fp & (step.fp_offset != 0));
			check = add_check(check, cfa - sizeof(uintptr_t), true);
			depends_on_fp = (step.kind == STEP_FROM_FP) | (depends_on_fp & (step.fp_offset == 0));
		} else {
			check = add_unusual_checks(walk, frame, check, depends_on_fp);
			depends_on_fp = step.kind != STEP_SIGNAL && step.kind != STEP_OUTERMOST;
		}
		*++known = (struct walk_frame){ frame->sp, frame->address, frame->fp,
						.check_count = check - walk->checks, .depends_on_fp = depends_on_fp };
	}
	walk->kept_count = kept_count;
	walk->fresh_count = fresh_count;
	walk->depth = kept_count + fresh_count;
}

void walk_stack(struct walk *walk, struct step_table *steps, const struct call_frame *frame)
{
	uintptr_t sp = (uintptr_t)(frame + 1), address = frame->return_address, fp = frame->caller_frame_pointer;
	struct walk_frame *fresh = walk->fresh;
	const struct walk_frame *known = &walk->known[walk->depth];
	walk->known[0].sp = UINTPTR_MAX;
	for (;;) {
		while (known->sp < sp)
			known--;
		if (known->address == address && known->sp == sp && (!known->depends_on_fp || known->fp == fp)) {
			size_t unconfirmed = run_checks(walk->checks, known->check_count);
			if (!unconfirmed && (known - walk->known) + (fresh - walk->fresh) < WIRE_MAX_FRAMES)
				break;
			while (known != walk->known && known->check_count >= unconfirmed)
				known--;
		}
		if (UNLIKELY(fresh == &walk->fresh[WIRE_MAX_FRAMES - 1])) {
			walk_cut(walk);
			return;
		}
		union step step = step_table_find(steps, address);
		if (UNLIKELY(step.kind == STEP_UNKNOWN))
			step = walk_learn_step(walk, address);
		*fresh++ = (struct walk_frame){ sp, address, fp, .step = step };
		if (LIKELY(is_plain(step))) {
			uintptr_t cfa = plain_cfa(step, sp, fp), fp_slot = plain_fp_slot(step, cfa);
			if (LIKELY(cfa > sp && readable_word(&walk->pages, cfa - sizeof(uintptr_t)) &&
				   readable_word(&walk->pages, fp_slot))) {
				uintptr_t saved_fp = WORD_AT(fp_slot);
				fp = step.fp_offset ? saved_fp : fp;
				address = WORD_AT(cfa - sizeof(uintptr_t));
				sp = cfa;
			} else {
				fresh[-1].step = (union step){ .kind = STEP_DEAD_END };
				address = 0;
			}
		} else if (step.kind == STEP_COMPLEX) {
			walk_stack_slowly(walk, frame);
			return;
		} else {
			struct step_slots slots;
			bool has_caller = step_unusually(walk, fresh - 1, fresh, &slots);
			sp = fresh->sp;
			fp = fresh->fp;
			address = has_caller ? fresh->address : 0;
		}
		if (UNLIKELY(address < WIRE_PAGE_BYTES)) {
			known = walk->known;
			break;
		}
	}
	remember(walk, known - walk->known, fresh - walk->fresh);
}
