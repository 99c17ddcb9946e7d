/* Lets a thread that has released the GVL read its own Ruby frames. What they point to is alive and immutable, so only
 * compaction is a danger, and that is made to wait. */
#pragma once

#include <stdbool.h>

/* Starts following the compactions of the Ruby that has this rb_during_gc(). */
bool ruby_compaction_watch(int (*during_gc)(void), const void *module_start);

/* Fails while one is under way. After success, call the second soon. */
bool ruby_compaction_hold_off(void);
void ruby_compaction_allow(void);
