/* Lets a thread that has released the GVL read its own Ruby frames. What they point to is alive and immutable, so only
 * compaction is a danger, and that is made to wait. */
#pragma once

#include "preload/platform/platform.h"

/* Starts following the compactions of the Ruby that has this rb_during_gc(). */
bool ruby_compaction_watch(int (*during_gc)(void), const struct link_map *module);

/* Call when a handler for SIGBUS is set. Before it moves anything, a compaction swaps in the handlers of its read
 * barrier, and it puts the old ones back at its end. The barrier itself makes the same pair of calls. */
void ruby_compaction_note_handler(uintptr_t caller, bool saves_previous);

/* Fails while one is under way. After success, call the second soon. */
bool ruby_compaction_hold_off(void);
void ruby_compaction_allow(void);
