/* Sends the stack of a Ruby or Python interpreter, as a change to the sender's previous one. The collector puts its
 * frames among the native ones. All but scripts_reset_sender() need a claimed sender that is up to date. */
#pragma once

#include "preload/record/sender.h"

/* One recording's, and ready for use when zeroed. It follows one interpreter at a time. */
struct scripts {
	/* Whether sending stacks and scripts_note_release() are needed. Once set they stay set. */
	_Atomic bool active, watches_frees;
	_Atomic uintptr_t module_start;
	uintptr_t module_end;
	struct runtime *_Atomic runtime;
	/* The code that counts as the interpreter's loop: the whole module, until the runtime has shown its loop. */
	_Atomic uintptr_t loop_start, loop_end;
};

extern const size_t scripts_sender_bytes;

/* Forgets what a sender has sent, and gives the memory back. */
void scripts_reset_sender(struct sender *sender);

/* Before any stack with a frame in the module is sent. */
void scripts_note_module(struct sender *sender, const struct image *image);
void scripts_note_unload(struct scripts *scripts, uintptr_t module_start);

/* Before a walk, once `active` is set. Fails if the recording has ended. */
bool scripts_prepare(struct sender *sender);

/* One of these comes before the record of each stack from `frame`, if the sender has a `script`. */
void scripts_send_walked_stack(struct sender *sender, enum wire_op op, const struct call_frame *frame);
void scripts_send_known_stack(struct sender *sender, enum wire_op op, const struct call_frame *frame,
			      const struct cached_stack *stack);

/* Such a sender calls this in place of stack_cache_add(), after scripts_send_walked_stack(). */
const struct cached_stack *scripts_cache_walked_stack(struct sender *sender);

/* Before the record of a free. */
void scripts_note_release(struct sender *sender, const void *block);
