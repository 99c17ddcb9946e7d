/* --unwind=libunwind: stacks as libunwind sees them. It is loaded only when it is chosen.
 *
 * As it comes, libunwind is no safe guest, so some of its imports are replaced: it opens no pipe, takes no lock of the
 * loader's, keeps errno and the signal mask as they are, allocates nothing that would be recorded, and reads a guessed
 * address as carefully as our own walker does. It needs kilobytes of stack, so where the stack may be small it runs on
 * one of ours, with signals blocked. */
#pragma once

#include "preload/unwind/walk.h"

/* Returns NULL, or why it cannot be used. Set `may_open` only where dlopen may be called, which is not in a child
 * that has just been forked. */
const char *libunwind_load(bool may_open);

/* Whether it is loaded and usable. In a child that was forked while another thread was inside it, it is not. */
bool libunwind_is_ready(void);

/* Call first in a forked child. */
void libunwind_note_fork(void);

/* libunwind remembers the steps of code that is gone, so stacks through these addresses take a slower way. */
void libunwind_note_unload(struct address_range range);

/* After walk_stack() from the same frame: puts libunwind's stack in place of the result. Fails at an obstacle, as that
 * does. One flow of control at a time in each thread. */
bool libunwind_correct(struct walk *walk, const struct call_frame *frame);

/* On AArch64, some versions of unw_backtrace give return addresses less 1. */
static inline void libunwind_align_addresses(void **addresses, size_t count)
{
	for (size_t i = 0; i < count; i++)
		addresses[i] = (void *)ALIGN_UP((uintptr_t)addresses[i], MACHINE_INSTRUCTION_ALIGNMENT);
}
