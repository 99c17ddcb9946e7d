/* Sends the stack of a Ruby or Python interpreter, as a change to the thread's previous one. The collector puts its
 * frames among the native ones. Call all of this inside the recorder. */
#pragma once

#include "preload/platform/image.h"
#include "preload/record/thread.h"

/* One recording's, and ready for use when zeroed. It follows one interpreter at a time. */
struct scripts {
	/* Whether scripts_send_stack() and scripts_note_release() are needed. Once set they stay set. */
	_Atomic bool active, watches_frees;
	_Atomic uintptr_t module_start;
	uintptr_t module_end;
	struct runtime *_Atomic runtime;
	struct script_thread **threads; /* By lane. */
};

void scripts_deinit(struct scripts *scripts);

/* Before any stack with a frame in the module is sent. */
void scripts_note_module(struct thread *thread, const struct image *image);
void scripts_note_unload(struct scripts *scripts, uintptr_t module_start);

/* After the walk from `frame`, and before its record. It may walk again. */
void scripts_send_stack(struct thread *thread, enum wire_op op, const struct call_frame *frame);

/* Before the record of a free. */
void scripts_note_release(struct thread *thread, const void *block);
