/* Captures a thread's stack as a change to its previous one. The walk steps only until it meets a frame of the previous
 * stack, and then confirms the rest by comparing the stack slots that those frames were read from. */
#pragma once

#include "common/protocol/wire.h"
#include "preload/platform/x86_64/machine.h"
#include "preload/unwind/readable.h"
#include "preload/unwind/step.h"

/* The `address` of an interrupted frame is its next instruction plus 1, so that every address less 1 is in its frame.
 */
struct walk_frame {
	uintptr_t sp, address;
	union {
		struct { /* Of a fresh frame. */
			uintptr_t fp;
			union step step;
		};
		struct {                               /* Of a known one. */
			uintptr_t needed_fp;           /* 0 if neither it nor its callers depend on the register. */
			struct walk_check *last_check; /* Of those that vouch for its callers. */
		};
	};
};

/* A slot and what it held. Checks run from the inside out, so each reads only what a real step would have read. */
struct walk_check {
	const uintptr_t *slot;
	uintptr_t value;
};

/* One thread's, and ready for use when zeroed. */
struct walk {
	size_t depth;
	/* The result: the outer frames that stay, and how many of `fresh` go on top. */
	size_t kept_count, fresh_count;
	struct readable_pages pages;
	struct cfi_frame cfi;
	uintptr_t registers[REGISTER_COUNT], caller_registers[REGISTER_COUNT];
	struct walk_frame fresh[WIRE_MAX_FRAMES + 1];      /* Innermost first. */
	struct walk_frame known[WIRE_MAX_FRAMES + 1];      /* Outermost first, from 1. */
	struct walk_check checks[3 * WIRE_MAX_FRAMES + 1]; /* From 1. */
};

/* For a return address that the cache lacks. The library's user of the walk defines it. */
union step walk_learn_step(struct walk *walk, uintptr_t address);

/* Walks from the caller of the function that owns `frame`. */
void walk_stack(struct walk *walk, struct step_table *steps, const struct call_frame *frame);

/* The same, with all registers and nothing remembered. */
void walk_stack_slowly(struct walk *walk, const struct call_frame *frame);

/* Leaves in `registers` those of the caller of the function that owns `frame`, or of one further out. */
bool walk_to_caller(struct walk *walk, const struct call_frame *frame, unsigned further_frames);

/* Makes the next walk start afresh. */
static inline void walk_forget(struct walk *walk)
{
	walk->depth = 0;
}

/* Ends a walk that has filled `fresh` and found no end. */
static inline void walk_cut(struct walk *walk)
{
	walk->fresh[WIRE_MAX_FRAMES - 1].address = WIRE_FRAME_CUT;
	walk->fresh_count = WIRE_MAX_FRAMES;
	walk->kept_count = walk->depth = 0;
}
