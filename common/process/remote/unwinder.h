/* The stack of a stopped thread, unwound with the tables in its process's memory. */
#pragma once

#include "common/process/platform/platform.h"
#include "common/process/remote/target.h"

enum { MAX_REMOTE_FRAMES = 256 };

/* Where a function has its return address, if another may be put in its place. It can be in both places. */
struct return_place {
	uint64_t slot; /* On the stack, or 0. */
	bool is_in_register;
};

static inline bool return_place_is_known(struct return_place place)
{
	return place.slot || place.is_in_register;
}

struct remote_frame {
	uint64_t pc, sp;
	uint64_t place;              /* An address within the instruction that is being run: a call, or the next one. */
	const struct module *module; /* NULL in generated code. */
	bool interrupted;            /* It is the innermost frame, or a signal arrived in it. */
	bool has_no_frame;           /* It has put nothing on the stack. */
	struct return_place returns_by;
};

/* Innermost first. It ends early at code that has no tables. */
struct remote_stack {
	struct remote_frame frames[MAX_REMOTE_FRAMES];
	size_t count;
};

static inline bool remote_stack_is_in_handler(const struct remote_stack *stack)
{
	for (size_t i = 1; i < stack->count; i++)
		if (stack->frames[i].interrupted)
			return true;
	return false;
}

struct unwinder;

struct unwinder *unwinder_create(const struct target *target);
void unwinder_destroy(struct unwinder *unwinder);

void unwinder_walk(struct unwinder *unwinder, const struct registers *registers, struct remote_stack *stack);
