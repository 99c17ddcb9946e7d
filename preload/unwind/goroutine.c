#include "preload/unwind/goroutine.h"

/* A goroutine's stack is a power of two in size, and is aligned to the smallest size. */
enum { SMALLEST_STACK_BYTES = 2048 };

ALWAYS_INLINE bool load(struct goroutine *goroutine, struct stack_reader *reader, uintptr_t address, uintptr_t *value)
{
	uintptr_t page = ALIGN_DOWN(address, MACHINE_MIN_PAGE_BYTES);
	if (!goroutine->is_live || !page || address % sizeof *value)
		return stack_reader_load(reader, address, value);
	if (page != goroutine->readable_page && readable_known_end(address) <= address &&
	    !readable_span(address, address + 1))
		return false;
	goroutine->readable_page = page;
	*value = *(const uintptr_t *)address;
	return true;
}

ALWAYS_INLINE bool follow_frame_pointer(struct goroutine *goroutine, struct stack_reader *reader, uintptr_t fp,
					struct walk_frame *caller)
{
	caller->sp = fp + sizeof(struct frame_record);
	return load(goroutine, reader, fp, &caller->fp) && load(goroutine, reader, fp + sizeof fp, &caller->address);
}

bool goroutine_enter(struct goroutine *goroutine, struct stack_reader *reader, const struct walk_frame *frame,
		     struct walk_frame *caller)
{
	uintptr_t record, depth, start, end;
	if (!stack_reader_load(reader, frame->sp + frame->step.fp_offset, &record) ||
	    !stack_reader_load(reader, frame->sp + frame->step.cfa_offset, &depth))
		return false;
	/* Calls back and forth stay with one goroutine. */
	if (goroutine->record && goroutine->record != record)
		return false;
	if (!load(goroutine, reader, record, &start) || !load(goroutine, reader, record + sizeof start, &end))
		return false;
	uintptr_t bytes = end - start;
	if (end <= start || (bytes & (bytes - 1)) || (start | end) % SMALLEST_STACK_BYTES || depth >= bytes)
		return false;
	goroutine->record = record;
	goroutine->host_sp = frame->sp;
	goroutine->stack = (struct address_range){ start, end };

	/* A move keeps each frame's distance from the top, and so the low bits of a stale frame pointer. */
	uintptr_t sp = end - depth, fp = sp + (frame->fp - sp) % SMALLEST_STACK_BYTES;
	if (fp + sizeof(struct frame_record) > end)
		return false;
	/* From Go 1.21 on, runtime.asmcgocall has a frame of its own. */
	if (fp == sp)
		return follow_frame_pointer(goroutine, reader, fp, caller);
	caller->sp = sp + sizeof sp;
	caller->fp = fp;
	return load(goroutine, reader, sp, &caller->address);
}

bool goroutine_step(struct goroutine *goroutine, struct stack_reader *reader, const struct walk_frame *frame,
		    struct walk_frame *caller)
{
	uintptr_t fp = frame->fp;
	if (fp >= frame->sp && fp <= goroutine->stack.end - sizeof(struct frame_record))
		return follow_frame_pointer(goroutine, reader, fp, caller);
	uintptr_t saved_fp;
	if (fp <= goroutine->host_sp || !stack_reader_is_own(reader, fp) ||
	    !stack_reader_load(reader, fp, &caller->fp) || !stack_reader_load(reader, fp + sizeof fp, &caller->address))
		return false;
	caller->sp = fp + sizeof(struct frame_record);
	/* The caller is crosscall2. From Go 1.21 on it saves its frame pointer twice, in neighbouring slots. */
	if (stack_reader_load(reader, caller->fp, &saved_fp) && saved_fp == caller->fp + sizeof fp)
		caller->fp = saved_fp;
	return true;
}
