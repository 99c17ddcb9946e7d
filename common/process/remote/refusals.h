/* Why a process cannot be attached to, and what to do about it. */
#pragma once

#include "common/base/error.h"
#include "common/process/threads.h"

/* What decides whether the kernel lets us trace a process. */
struct trace_rights {
	int yama_scope; /* 0 without Yama. */
	bool has_ptrace_capability, is_root, same_user;
};

void trace_rights_read(struct trace_rights *rights, const struct thread_status *thread);

/* Always false: explains why the kernel does not let us trace the process. */
bool refuse_for_rights(const struct trace_rights *rights, const char *name, struct error *err);

/* False if the thread's state rules out borrowing from its process. */
bool check_thread_state(const struct thread_status *thread, const char *name, struct error *err);

/* Call it right after tracee_seize() has failed. True if the thread has merely ended. */
bool check_failed_seize(pid_t tid, const char *name, struct error *err);
