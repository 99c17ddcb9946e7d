/* Recognises what Ruby's VM allocates for purposes of its own, in the middle of a script line that did not ask for it.
 * Such a stack gets a further frame that names the work, and that frame is its site. */
#pragma once

#include "analyze/profile/profile.h"

/* The stack with that frame added, or else the same stack. */
uint32_t ruby_work_add_frame(struct profile *profile, uint32_t stack);

bool frame_is_ruby_work(const struct frame *frame);

/* Explains each kind of such work that has a notable part of the memory. Call once the sites have their costs. */
void ruby_work_add_notes(struct profile *profile);
