/* The plans (common/protocol/entry_plan.h) that a greeting asks for, and those that came with the welcome. Used under
 * the process's lock. */
#pragma once

#include "common/protocol/entry_plan.h"
#include "common/protocol/wire.h"

/* What the next greeting asks for. */
extern struct wire_plan_request plans_request __attribute__((visibility("hidden")));

/* Room for the plans that follow a welcome, or NULL. It takes the place of any earlier room. */
void *plans_make_room(size_t bytes);

/* The plan for a position of the request, or NULL. */
const struct plan *plans_find(size_t position);

/* Ends the request. Plans that are kept last for good, also across fork. */
void plans_finish(bool keep);
