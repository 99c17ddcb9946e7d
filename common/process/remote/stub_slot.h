/* Finds a place for a stub in the target, and writes it there.
 *
 * The place is the unused rest of the page in which a module's code ends. That is executable already, so the target
 * need not run to make room. A stub that a dead heaptrack left behind is not overwritten while a thread may be in it.
 */
#pragma once

#include "common/process/platform/platform.h"
#include "common/process/remote/target.h"

struct stub_slot {
	uint64_t address; /* 0 while nothing is placed. */
	struct stub_code former;
};

/* `tid` is a stopped thread that we trace. */
bool stub_slot_fill(struct stub_slot *slot, const struct target *target, pid_t tid, const struct stub_code *code);

/* The same with the stub that completes a transfer, and goes on at `return_address`. One that is there is used again.
 */
bool stub_slot_fill_transfer(struct stub_slot *slot, const struct target *target, pid_t tid, uint64_t return_address);

/* Puts other code into a slot that is filled. */
bool stub_slot_rewrite(const struct stub_slot *slot, const struct target *target, pid_t tid,
		       const struct stub_code *code);

/* Marks the stub as in use for as long as this stack is mapped, should we die and leave it behind. */
bool stub_slot_tie_to_stack(const struct stub_slot *slot, const struct target *target, pid_t tid, uint64_t stack);

void stub_slot_clear(struct stub_slot *slot, const struct target *target, pid_t tid);
