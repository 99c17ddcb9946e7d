/* Hooks allocators at their entries, for good, by carrying out the collector's plans.
 *
 * Each entry is diverted by one store that replaces one instruction, so other threads run on meanwhile, and may be
 * anywhere. Used under the process's lock. */
#pragma once

#include <stdbool.h>

/* Has the next greeting ask for the plans. */
void entries_ask(bool for_program, bool for_libraries);

/* Carries out the plans that have arrived, sets the outcome in `hook_setting`, and ends the request. */
void entries_install(void);

/* For a forked child, whose parent may have been in the middle of that. */
void entries_finish_in_child(void);
