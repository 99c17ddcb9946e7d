/* Decides whose code a frame is, from what heaptrack knows and from the user's --wrapper and --own. */
#pragma once

#include "analyze/profile/profile.h"

/* Sets the frame's `wrapper`, `memberwise` and `origin`. The rules may be NULL. */
void frame_classify(struct frame *frame, const frame_rule_list *rules, const char *program);

/* Whether a stripped libstdc++ allocated this in its own initialiser, which it does only for its pool of exceptions. */
bool row_is_exception_pool(const struct profile *profile, const struct row *row);

/* Adds a note for each of the profile's rules that matches no frame, since it is likely to be misspelt. */
void profile_note_idle_rules(struct profile *profile);
