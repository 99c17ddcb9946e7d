/* Spares a reading the outer frames of the previous one. Most of a deep stack stays the same from one allocation to the
 * next, and following its chain takes several dependent loads for each frame. So a reading lists each word that it went
 * by, and the next one stops at the first frame from which all those words are unchanged.
 *
 * Words are compared from the inside out, so each is one that a full reading would have loaded. */
#pragma once

#include "preload/runtimes/runtime.h"

enum { KNOWN_FRAME_CHECKS = 4 * WIRE_MAX_SCRIPT_FRAMES };

struct frame_check {
	const uintptr_t *slot;
	uintptr_t value;
};

struct known_frame {
	const void *address;
	const void *entry;  /* What its call of the interpreter's loop keeps on the native stack. */
	uint64_t host_hash; /* Of that loop. */
	/* Its first check, from which those of its callers follow: upwards while it is fresh, and then downwards. */
	const struct frame_check *checks;
};

/* One sender's. Empty when zeroed. */
struct known_frames {
	size_t count; /* That of the frames that were last sent, or 0. */
	uint64_t era;
	uint16_t depths[256]; /* By a hash of the frame's address. They may be stale. */
	struct known_frame frames[WIRE_MAX_SCRIPT_FRAMES + 1]; /* By depth, from 1 at the outside. */
	struct frame_check checks[KNOWN_FRAME_CHECKS + 1];     /* The first always fails. */
	/* What a reading adds, innermost first. */
	struct known_frame fresh[WIRE_MAX_SCRIPT_FRAMES];
	struct frame_check fresh_checks[KNOWN_FRAME_CHECKS];
};

ALWAYS_INLINE uint16_t *known_frames_depth(struct known_frames *known, const void *address)
{
	return &known->depths[(uint32_t)(uintptr_t)address * 0x9e3779b9 >> 24];
}

/* Loads a word, and lists it at `*check`. */
ALWAYS_INLINE uintptr_t known_frames_load(struct frame_check **check, const char *base, size_t offset)
{
	const uintptr_t *slot = (const uintptr_t *)(base + offset);
	return (*(*check)++ = (struct frame_check){ slot, *slot }).value;
}

ALWAYS_INLINE const struct frame_check *frame_check_find_failing(const struct frame_check *check)
{
	for (;; check -= 4) {
#pragma GCC unroll 4
		for (int i = 0; i < 4; i++)
			if (UNLIKELY(*check[-i].slot != check[-i].value))
				return check - i;
	}
}

/* The frame at this depth must be on the stack. Returns that depth if it and all its callers are unchanged, and
 * otherwise a depth above which none can be. */
ALWAYS_INLINE size_t known_frames_confirm(const struct known_frames *known, size_t depth)
{
	const struct frame_check *check = frame_check_find_failing(known->frames[depth].checks);
	if (LIKELY(check == known->checks))
		return depth;
	while (known->frames[depth].checks >= check)
		depth--;
	return depth;
}

/* Puts a reading's fresh frames, whose checks end at `end`, on top of those that it has kept. */
ALWAYS_INLINE void known_frames_remember(struct known_frames *known, const struct script_reading *reading,
					 const struct frame_check *end)
{
	size_t depth = reading->kept_count;
	if (UNLIKELY(!depth)) {
		known->frames[0].checks = known->checks;
		known->checks[0] = (struct frame_check){ (const uintptr_t *)&known->frames[0].checks, 0 };
	}
	struct frame_check *last = (struct frame_check *)known->frames[depth].checks;
	known->count = 0;
	if (UNLIKELY(end - known->fresh_checks > &known->checks[KNOWN_FRAME_CHECKS] - last))
		return;
	for (const struct known_frame *frame = &known->fresh[reading->count]; frame-- != known->fresh;) {
		while (end != frame->checks)
			*++last = *--end;
		known->frames[++depth] = (struct known_frame){ frame->address, frame->entry, frame->host_hash, last };
		*known_frames_depth(known, frame->address) = depth;
	}
	known->count = depth;
	known->era = reading->era;
}
