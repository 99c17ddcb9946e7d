/* What the program changes about itself that the library must know: the names of threads, who shares its
 * memory or their storage, seccomp filters, and whatever else it does through syscall(). */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "common/base/newer_linux.h"
#include "preload/hooks/allocation.h"
#include "preload/hooks/exec.h"
#include "preload/platform/hook.h"
#include "preload/platform/sandbox.h"
#include "preload/platform/system.h"
#include "preload/record/interrupted_fork.h"
#include "preload/record/recording.h"

/* A thread reads its name again after renaming itself. Which entry is another thread's is not known, so then all do. */
HOOK(HOOK_ANY, int, pthread_setname_np, pthread_t thread, const char *name)
{
	int error = REAL(pthread_setname_np)(thread, name);
	if (pthread_equal(thread, pthread_self()))
		thread_outdate_senders();
	else
		epoch_advance();
	return error;
}

/* A build for coverage or for profiling would add code after the last call. */
#define UNINSTRUMENTED __attribute__((no_instrument_function, no_profile_instrument_function))

/* It must go on by a jump: the child would overwrite a frame that the parent is yet to return through. */
HOOK(HOOK_ANY, UNINSTRUMENTED pid_t, vfork, void)
{
	recording_expect_shared_memory();
	return REAL(vfork)();
}

static bool shares_memory_as_process(uint64_t clone_flags)
{
	return (clone_flags & (CLONE_VM | CLONE_THREAD)) == CLONE_VM;
}

HOOK(HOOK_ANY, int, clone, int (*function)(void *), void *stack, int flags, void *argument, pid_t *parent_id,
     void *storage, pid_t *child_id)
{
	if (shares_memory_as_process(flags))
		recording_expect_shared_memory();
	/* Such a child runs beside its parent, and whatever thread-local storage it is given may be some thread's. */
	if ((flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
		sender_expect_guests();
	int child = REAL(clone)(function, stack, flags, argument, parent_id, storage, child_id);
	/* For a jump, the compiler might store to the last argument's slot, which the caller need not have made. */
	KEEP_FRAME();
	return child;
}

/* glibc has the same function under this name too. */
static struct hook entry_other_clone
	__attribute__((section("heaptrack_hooks"), used,
		       aligned(8))) = { .symbol = "__clone", .replacement = (void *)hook_clone, .scope = HOOK_ANY };

static bool is_readable(const void *start, size_t bytes)
{
	for (size_t at = 0; at < bytes; at += MACHINE_MIN_PAGE_BYTES)
		if (system_probe((uintptr_t)start + at) != SYSTEM_READABLE)
			return false;
	return system_probe((uintptr_t)start + bytes - 1) == SYSTEM_READABLE;
}

/* Before the real call, which can bind other threads at once. Programs probe for seccomp with bad pointers. */
static struct sandbox_filter *expect_filter(bool is_strict, const struct sock_fprog *program)
{
	static struct sock_filter kill_always = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
	bool is_valid =
		is_strict || (is_readable(program, sizeof *program) && program->len && program->len <= BPF_MAXINSNS &&
			      is_readable(program->filter, program->len * sizeof *program->filter));
	if (!is_valid)
		return NULL;
	/* The filter may forbid the barrier that they need. */
	sender_end_quick_claims();
	return sandbox_add(is_strict ? &(struct sock_fprog){ 1, &kill_always } : program);
}

static void settle_filter(struct sandbox_filter *filter, bool is_installed)
{
	if (!is_installed)
		sandbox_withdraw(filter);
	recording_stop_if_sandboxed();
}

HOOK(HOOK_ANY, int, prctl, int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d)
{
	struct sandbox_filter *filter =
		option == PR_SET_SECCOMP ? expect_filter(a == SECCOMP_MODE_STRICT, (const void *)b) : NULL;
	if (option == PR_SET_TSC)
		ticket_times_are_forbidden = true;
	int result = REAL(prctl)(option, a, b, c, d);
	if (option == PR_SET_SECCOMP)
		settle_filter(filter, result == 0);
	if (option == PR_SET_NAME)
		thread_outdate_senders();
	return result;
}

static long call_seccomp(unsigned operation, unsigned flags, const void *argument);
static long call_set_seccomp(unsigned long mode, const void *program);
static long call_set_name(const char *name);
static long call_fork(MACHINE_SYSCALL_PARAMETERS);
static long call_losing(MACHINE_SYSCALL_PARAMETERS);
static long call_mmap(long address, long bytes, long protection, long flags, long fd, long offset);

/* Those of a thread, which needs nothing done, if the call starts no task. */
static uint64_t clone_flags_of(long number, long first_argument)
{
	if (number == SYS_clone3 && is_readable((const void *)first_argument, sizeof(uint64_t)))
		return *(const uint64_t *)first_argument;
	if (number == SYS_clone)
		return first_argument;
	return number == MACHINE_SYS_FORK ? 0 : CLONE_VM | CLONE_THREAD;
}

/* libc has no function for seccomp. Other calls go on by a jump. */
HOOK(HOOK_ANY, long, syscall, MACHINE_SYSCALL_PARAMETERS)
{
	if (UNLIKELY(number == SYS_seccomp && (unsigned)a <= SECCOMP_SET_MODE_FILTER))
		return call_seccomp(a, b, (const void *)c);
	if (UNLIKELY(number == SYS_prctl && (int)a == PR_SET_SECCOMP))
		return call_set_seccomp(b, (const void *)c);
	if (UNLIKELY(number == SYS_prctl && (int)a == PR_SET_NAME))
		return call_set_name((const char *)b);
	if (number == SYS_munmap || number == SYS_mprotect || number == SYS_pkey_mprotect || number == SYS_mremap ||
	    (number == SYS_madvise && (int)c == MADV_GUARD_INSTALL))
		return call_losing(MACHINE_SYSCALL_ARGUMENTS);
	if (number == SYS_mmap && (d & MAP_FIXED))
		return call_mmap(a, b, c, d, e, MACHINE_SYSCALL_LAST_ARGUMENT);
	if (UNLIKELY(number == SYS_prctl && (int)a == PR_SET_TSC))
		ticket_times_are_forbidden = true;
	if (UNLIKELY(number == SYS_execve))
		return exec_by_number(number, AT_FDCWD, (const char *)a, (char *const *)b, (char *const *)c, 0);
	if (UNLIKELY(number == SYS_execveat))
		return exec_by_number(number, (int)a, (const char *)b, (char *const *)c, (char *const *)d, (int)e);
	uint64_t clone_flags = clone_flags_of(number, a);
	if (UNLIKELY(!(clone_flags & CLONE_VM)))
		return call_fork(MACHINE_SYSCALL_ARGUMENTS);
	if (UNLIKELY(shares_memory_as_process(clone_flags)))
		recording_expect_shared_memory();
	return REAL(syscall)(MACHINE_SYSCALL_ARGUMENTS);
}

static NOINLINE long call_fork(MACHINE_SYSCALL_PARAMETERS)
{
	interrupted_fork_prepare();
	return interrupted_fork_finish(REAL(syscall)(MACHINE_SYSCALL_ARGUMENTS));
}

static NOINLINE long call_losing(MACHINE_SYSCALL_PARAMETERS)
{
	size_t replaced_bytes = number == SYS_mremap && (d & MREMAP_FIXED) ? c : 0;
	struct readable_loss *replaced = readable_begin_loss(e, replaced_bytes);
	long result = LOSING(a, b, REAL(syscall)(MACHINE_SYSCALL_ARGUMENTS));
	readable_end_loss(replaced, e, replaced_bytes);
	return result;
}

static NOINLINE long call_mmap(long address, long bytes, long protection, long flags, long fd, long offset)
{
	long (*real)(long, ...) = entry_syscall.real;
	return LOSING(address, bytes, real(SYS_mmap, address, bytes, protection, flags, fd, offset));
}

static NOINLINE long call_set_seccomp(unsigned long mode, const void *program)
{
	struct sandbox_filter *filter = expect_filter(mode == SECCOMP_MODE_STRICT, program);
	long result =
		((long (*)(long, ...))entry_syscall.real)(SYS_prctl, (long)PR_SET_SECCOMP, mode, program, 0L, 0L, 0L);
	settle_filter(filter, result == 0);
	return result;
}

static NOINLINE long call_seccomp(unsigned operation, unsigned flags, const void *argument)
{
	bool is_strict = operation == SECCOMP_SET_MODE_STRICT;
	struct sandbox_filter *filter = is_strict && flags ? NULL : expect_filter(is_strict, argument);
	long result = ((long (*)(long, ...))entry_syscall.real)(SYS_seccomp, (long)operation, (long)flags, argument, 0L,
								0L, 0L);
	/* Otherwise a positive result names a thread that could not take the filter. */
	settle_filter(filter, flags & SECCOMP_FILTER_FLAG_NEW_LISTENER ? result >= 0 : result == 0);
	return result;
}

static NOINLINE long call_set_name(const char *name)
{
	long result = ((long (*)(long, ...))entry_syscall.real)(SYS_prctl, (long)PR_SET_NAME, name, 0L, 0L, 0L);
	thread_outdate_senders();
	return result;
}
