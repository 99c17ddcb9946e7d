/* Tells the collector of each module before a stack names it, and notices when one is unloaded. Every function needs a
 * claimed sender that is up to date. */
#pragma once

#include "preload/record/sender.h"

/* Announces every module now, while its file is still in place. Call from the constructor. */
void modules_announce_all(struct sender *sender);

/* Deals with the module at which a walk has failed. Returns whether to walk again. */
bool modules_clear_obstacle(struct sender *sender);

/* The loader frees a module's link_map after unmapping it, while it still holds its lock. That catches every unloading,
 * libc's own too, before the addresses can be reused. */
void modules_note_free(struct sender *sender, const void *block);
