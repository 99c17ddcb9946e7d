#include "common/process/remote/refusals.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"

enum { YAMA_DESCENDANTS_ONLY = 1, YAMA_NO_ATTACH = 3 };

void trace_rights_read(struct trace_rights *rights, const struct thread_status *thread)
{
	struct thread_status self;
	thread_status_read(getpid(), &self);
	uid_t uid = getuid();
	*rights = (struct trace_rights){
		.has_ptrace_capability = self.capabilities >> CAP_SYS_PTRACE & 1,
		.is_root = geteuid() == 0,
		.same_user = thread->uids[0] == uid && thread->uids[1] == uid && thread->uids[2] == uid,
	};
	AUTO_FCLOSE FILE *scope = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	if (scope && fscanf(scope, "%d", &rights->yama_scope) != 1)
		rights->yama_scope = 0;
}

bool refuse_for_rights(const struct trace_rights *rights, const char *name, struct error *err)
{
	if (rights->yama_scope >= YAMA_NO_ATTACH)
		return fail(err,
			    "cannot trace %s: kernel.yama.ptrace_scope is 3, which forbids it until the next boot; "
			    "start the program under heaptrack instead",
			    name);
	if (rights->has_ptrace_capability)
		return fail(
			err,
			"cannot trace %s despite CAP_SYS_PTRACE: a security module, a seccomp filter on heaptrack or "
			"a user namespace forbids it; run heaptrack as root on the host",
			name);
	if (rights->is_root)
		return fail(err,
			    "cannot trace %s: heaptrack is root but lacks CAP_SYS_PTRACE, as is usual in a container; "
			    "start the container with --cap-add=SYS_PTRACE, or attach from the host",
			    name);
	if (!rights->same_user)
		return fail(err, "cannot trace %s: it belongs to another user; run heaptrack as root", name);
	if (rights->yama_scope >= YAMA_DESCENDANTS_ONLY)
		return fail(err,
			    "cannot trace %s: kernel.yama.ptrace_scope is %d; run heaptrack as root, or allow it with "
			    "`sysctl kernel.yama.ptrace_scope=0`",
			    name, rights->yama_scope);
	return fail(err,
		    "cannot trace %s: it has changed its user, holds capabilities or has made itself undumpable; "
		    "run heaptrack as root",
		    name);
}

static bool check_not_traced(const struct thread_status *thread, const char *name, struct error *err)
{
	if (thread->tracer) {
		struct thread_status tracer;
		thread_status_read(thread->tracer, &tracer);
		AUTO_FREE char *tracer_name = escape_for_terminal(tracer.name);
		return fail(err, "%s is already traced by process %d (%s); detach that debugger or tracer first", name,
			    thread->tracer, tracer_name);
	}
	return true;
}

bool check_failed_seize(pid_t tid, const char *name, struct error *err)
{
	int cause = errno;
	struct thread_status status;
	if (cause == ESRCH || !thread_is_live(tid, &status))
		return true;
	if (cause != EPERM)
		return fail(err, "cannot trace %s: %s", name, strerror(cause));
	struct trace_rights rights;
	trace_rights_read(&rights, &status);
	return check_not_traced(&status, name, err) && refuse_for_rights(&rights, name, err);
}

bool check_thread_state(const struct thread_status *thread, const char *name, struct error *err)
{
	if (!check_not_traced(thread, name, err))
		return false;
	if (thread->state == 'T')
		return fail(err, "%s is stopped; continue it with `kill -CONT %d` first", name, thread->process);
	if (thread->has_shadow_stack)
		return fail(err,
			    "%s runs with a shadow stack, which forbids calls from outside; start it under heaptrack, "
			    "or with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK",
			    name);
	return true;
}
