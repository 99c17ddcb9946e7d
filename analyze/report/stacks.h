/* Writes stacks in the text report, innermost frame first, with recursion folded. */
#pragma once

#include "analyze/report/screen.h"

/* Whether the frame is in a gem, a package or the standard library of Ruby or Python. */
bool frame_is_library_script(const struct frame *frame);

/* The innermost frame above the row's site that has a name, or NULL. The C library's start-up code does not count.
 * Above a script's line, only the program's own lines do. */
const struct frame *stack_named_caller(const struct profile *profile, const struct row *row);

/* A brief one starts at the site, and stops after a few lines. */
void stack_write(const struct screen *screen, const struct row *row, bool brief, int indent);
