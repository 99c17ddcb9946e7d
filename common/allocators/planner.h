/* Makes the plan (common/protocol/entry_plan.h) for hooking the allocators in one file. Thread-safe. */
#pragma once

#include "common/allocators/entry_search.h"
#include "common/base/buffer.h"

/* Empty when zeroed. */
struct module_plan {
	struct buffer bytes;   /* A struct plan and what follows it. Empty if there is nothing to hook, or a refusal. */
	const char *allocator; /* What to call it in a message, or NULL. */
	enum allocator_role role; /* Only for a program. */
	/* Each completes "PROGRAM ..." or "PROGRAM: ...", or is empty. There is a plan in spite of the middle two. */
	struct error refusal, refusal_of_attach, refusal_of_launch, warning;
};

void module_plan_deinit(struct module_plan *plan);

struct program_request {
	const char *path; /* As the process sees it. */
	const struct named_entries *named;
	struct debug_places places;
	bool only_checks; /* The plan itself is not needed, which saves most of the time. */
};

/* These borrow the descriptor. */
void planner_plan_program(struct module_plan *plan, int fd, const struct program_request *request);
void planner_plan_library(struct module_plan *plan, int fd);

/* Gives only the warning, which the plan of a library leaves out. */
void planner_check_library(struct module_plan *plan, int fd);
