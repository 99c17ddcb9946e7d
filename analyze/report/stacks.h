/* Writes stacks for the terminal, innermost frame first, with recursion and the frames of libraries folded. */
#pragma once

#include "analyze/report/screen.h"

/* The innermost frame from the row's site up that has a name, or NULL. The C library's start-up code does not count. */
const struct frame *stack_named_caller(const struct profile *profile, const struct row *row);

/* Where the row's own line enters code that is not the user's: the outermost frame below it that is not a wrapper,
 * or NULL if the own line allocated. */
const struct frame *stack_entry_frame(const struct profile *profile, const struct row *row);

enum stack_form {
	STACK_WHOLE,  /* Every frame, with its whole path. */
	STACK_FOLDED, /* Without the wrappers at its start. A run of frames that are not the user's is one line. */
	STACK_BRIEF,  /* The same, but it stops after a few lines. */
};

void stack_write(const struct screen *screen, const struct row *row, enum stack_form form, int indent);

bool frame_starts_process_or_thread(const struct frame *frame);
