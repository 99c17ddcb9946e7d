/* The library's part in --find-leaks. The search itself is the collector's, from outside. */
#pragma once

#include "preload/platform/system.h"

/* Waits while the collector searches. `frame` is that of a function which the program called to end itself. */
void leak_search_hold(const struct call_frame *frame);

/* The same where `frame` is that of a handler which exit or quick_exit has called. */
void leak_search_hold_in_handler(const struct call_frame *frame);

/* The same before a signal that should end the process. If it does not, the process is searched again at its end. */
void leak_search_hold_for_signal(const struct call_frame *frame, bool is_blocked);

bool leak_search_is_wanted(void);
