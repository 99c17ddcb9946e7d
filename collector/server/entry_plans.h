/* The plans by which processes hook their allocators' entries. Each file is planned once for a run. Thread-safe. */
#pragma once

#include "common/allocators/allocator_role.h"
#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/protocol/control.h"

struct entry_plans {
	struct buffer bytes;          /* What follows the welcome. */
	struct error missing;         /* The calls that will not be seen, and why; or empty. */
	enum allocator_role built_in; /* That of the allocator in the program's own file. */
};

/* `pid` is the process's number in /proc. The caller releases `bytes`. */
void entry_plans_make(struct entry_plans *plans, const struct control_settings *settings, pid_t pid,
		      const struct wire_plan_request *request);

/* Plans the files of a process that is about to be attached to, so that its borrowed thread need not wait for that.
 */
void entry_plans_prepare(const struct control_settings *settings, pid_t pid);
