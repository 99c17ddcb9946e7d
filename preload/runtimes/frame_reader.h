/* Spares a reading the outer frames of the previous one. Most of a deep stack stays the same from one allocation to the
 * next, and following its chain takes several dependent loads for each frame. So a reading lists each word that it went
 * by, and the next one stops at the first frame from which all those words are unchanged.
 *
 * Words are compared from the inside out, so each is one that a full reading would have loaded. */
#pragma once

#include "preload/platform/word_check.h"
#include "preload/runtimes/runtime.h"

enum { FRAME_READER_LOADS = 4, KNOWN_FRAME_CHECKS = FRAME_READER_LOADS * WIRE_MAX_SCRIPT_FRAMES };

struct known_frame {
	const void *address;
	const void *anchor; /* What else the runtime needs to tell whether the frame is where it was. */
	uint64_t host_hash; /* Of the native frame that runs it. */
	/* Its innermost check. Those of its callers are later in `fresh_checks`, and earlier in `checks`. */
	const struct word_check *checks;
};

/* One sender's. Empty when zeroed. */
struct known_frames {
	size_t count; /* So many outer frames of those that were last sent may be kept. */
	uint64_t era;
	uint16_t depths[256]; /* By a hash of the frame's address. They may be stale. */
	struct known_frame frames[WIRE_MAX_SCRIPT_FRAMES + 1]; /* By depth, from 1 at the outside. */
	struct word_check checks[KNOWN_FRAME_CHECKS + 1];      /* The first always fails. */
	/* What a reading adds, innermost first. */
	struct known_frame fresh[WIRE_MAX_SCRIPT_FRAMES];
	struct word_check fresh_checks[KNOWN_FRAME_CHECKS];
};

/* Follows one reading, from its innermost frame outwards. */
struct frame_reader {
	struct script_reading *reading;
	struct known_frames *known;
	size_t count, placed_count; /* Of the fresh frames, and of those that have their hosts. */
	size_t known_count;         /* No known frame beyond this depth can be kept. */
	bool is_confirmed;          /* The remaining frames are known, though their hosts may have changed. */
	bool is_repeatable;         /* The checks will vouch for the whole result. */
	struct word_check *check, *frame_checks; /* The next one, and the first of the current frame. */
};

/* The reading must have its era. */
ALWAYS_INLINE struct frame_reader frame_reader_begin(struct script_reading *reading)
{
	struct known_frames *known = reading->known;
	return (struct frame_reader){ reading, known, .known_count = known->era == reading->era ? known->count : 0,
				      .is_repeatable = true, .check = known->fresh_checks };
}

/* Comes before each of the interpreter's frames, which may take up to FRAME_READER_LOADS. Fails if there is no room. */
ALWAYS_INLINE bool frame_reader_next(struct frame_reader *reader)
{
	if (UNLIKELY(reader->check > &reader->known->fresh_checks[KNOWN_FRAME_CHECKS - FRAME_READER_LOADS])) {
		reader->check = reader->known->fresh_checks;
		reader->is_repeatable = false;
	}
	reader->frame_checks = reader->check;
	return reader->count != WIRE_MAX_SCRIPT_FRAMES;
}

/* Loads a word on which the result depends. */
ALWAYS_INLINE uintptr_t frame_reader_load(struct frame_reader *reader, const char *base, ptrdiff_t offset)
{
	const uintptr_t *slot = (const uintptr_t *)(base + offset);
	return (*reader->check++ = (struct word_check){ slot, *slot }).value;
}

ALWAYS_INLINE void frame_reader_add(struct frame_reader *reader, const void *address, const void *code,
				    const void *position)
{
	reader->reading->frames[reader->count].code = code;
	reader->reading->frames[reader->count].position = position;
	reader->known->fresh[reader->count].address = address;
	reader->known->fresh[reader->count++].checks = reader->frame_checks;
}

/* Gives a host to the frames that have none yet. */
ALWAYS_INLINE void frame_reader_place(struct frame_reader *reader, const struct script_loop *host, const void *anchor)
{
	for (; reader->placed_count != reader->count; reader->placed_count++) {
		reader->reading->frames[reader->placed_count].host = host->depth;
		reader->known->fresh[reader->placed_count].anchor = anchor;
		reader->known->fresh[reader->placed_count].host_hash = host->hash;
	}
}

ALWAYS_INLINE uint16_t *known_frames_depth(struct known_frames *known, const void *address)
{
	return &known->depths[(uint32_t)(uintptr_t)address * 0x9e3779b9 >> 24];
}

/* The frame that the previous reading had at this address, if it might be kept. */
ALWAYS_INLINE const struct known_frame *frame_reader_find(const struct frame_reader *reader, const void *address)
{
	size_t depth = reader->known_count;
	if (UNLIKELY(reader->known->frames[depth].address != address))
		depth = *known_frames_depth(reader->known, address);
	return depth - 1 < reader->known_count && reader->known->frames[depth].address == address &&
			       depth + reader->count < WIRE_MAX_SCRIPT_FRAMES
		       ? &reader->known->frames[depth]
		       : NULL;
}

/* Whether a frame that has just been found and all its callers are unchanged. */
ALWAYS_INLINE bool frame_reader_confirm(struct frame_reader *reader, const struct known_frame *frame)
{
	if (reader->is_confirmed)
		return true;
	const struct word_check *failed = word_check_find_failing(frame->checks);
	if (LIKELY(failed == reader->known->checks))
		return reader->is_confirmed = true;
	while (frame->checks >= failed)
		frame--;
	reader->known_count = frame - reader->known->frames;
	return false;
}

/* Takes a confirmed frame and its callers for the rest of the stack, unless the native frames around it have changed.
 */
ALWAYS_INLINE bool frame_reader_keep(struct frame_reader *reader, const struct known_frame *frame,
				     const struct script_loop *host)
{
	if (host->hash != frame->host_hash)
		return false;
	frame_reader_place(reader, host, frame->anchor);
	reader->reading->kept_count = frame - reader->known->frames;
	return true;
}

/* Completes the reading, and puts its fresh frames on top of the known ones that it has kept. */
ALWAYS_INLINE void frame_reader_finish(const struct frame_reader *reader)
{
	struct known_frames *known = reader->known;
	size_t depth = reader->reading->kept_count;
	if (!reader->count && depth == known->count)
		return;
	if (UNLIKELY(!depth)) {
		known->frames[0].checks = known->checks;
		static const uintptr_t one = 1;
		known->checks[0] = (struct word_check){ &one, 0 };
	}
	struct word_check *last = (struct word_check *)known->frames[depth].checks;
	const struct word_check *end = reader->check;
	reader->reading->count = reader->count;
	known->count = 0;
	if (UNLIKELY(!reader->is_repeatable || reader->count == WIRE_MAX_SCRIPT_FRAMES ||
		     end - known->fresh_checks > &known->checks[KNOWN_FRAME_CHECKS] - last))
		return;
	for (const struct known_frame *frame = &known->fresh[reader->count]; frame-- != known->fresh;) {
		while (end != frame->checks)
			*++last = *--end;
		known->frames[++depth] = (struct known_frame){ frame->address, frame->anchor, frame->host_hash, last };
		*known_frames_depth(known, frame->address) = depth;
	}
	known->count = depth;
	known->era = reader->reading->era;
}
