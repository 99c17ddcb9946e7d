#include "common/heap/stopped_process.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/units.h"

enum { STOP_TIMEOUT_MS = 10000, LONGEST_NAP_US = 5000, STEP_OUT_MS = 50, STEP_US = 20 };

static bool refuse(pid_t pid, pid_t tracer, struct error *err)
{
	if (tracer)
		return fail(err, "process %d is being traced by process %d: detach that first", pid, tracer);
	return fail(err,
		    "ptrace of process %d is not permitted: run as its user with kernel.yama.ptrace_scope at 0, "
		    "or with CAP_SYS_PTRACE",
		    pid);
}

static bool read_sleep(pid_t tid, struct watched_sleep *sleep)
{
	struct thread_status status;
	if (!thread_sleep_read(tid, &sleep->at) || !thread_status_read(tid, &status) || status.state != 'S')
		return false;
	sleep->switches = status.voluntary_switches;
	return true;
}

/* A thread that has ended is no failure. */
static bool seize(struct stopped_process *process, pid_t pid, pid_t tid, struct error *err)
{
	struct watched_sleep sleep;
	if (read_sleep(tid, &sleep) && system_call_is_cut_short_by_stop(&sleep.at.call)) {
		*ARRAY_APPEND(&process->threads) =
			(struct stopped_thread){ .tid = tid, .watched = true, .sleep = sleep };
		return true;
	}
	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0) {
		ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
		*ARRAY_APPEND(&process->threads) = (struct stopped_thread){ .tid = tid };
		return true;
	}
	struct thread_status status;
	return !thread_status_read(tid, &status) || status.state == 'Z' || status.state == 'X' ||
	       refuse(pid, status.tracer, err);
}

static bool seize_new_threads(struct stopped_process *process, pid_t pid, struct error *err)
{
	AUTO(thread_list_deinit) struct thread_list list = { 0 };
	if (!thread_list_read(&list, pid))
		return errno == ENOENT ? fail(err, "there is no process %d", pid)
				       : fail_errno(err, "cannot list /proc/%d/task", pid);
	size_t known_count = process->threads.count;
	for (size_t listed = 0; listed < list.tids.count; listed++) {
		pid_t tid = list.tids.items[listed];
		bool known = false;
		for (size_t i = 0; i < known_count && !known; i++)
			known = process->threads.items[i].tid == tid;
		if (!known && !seize(process, pid, tid, err))
			return false;
	}
	return true;
}

static void keep_call_blocked(pid_t tid)
{
	struct user_regs_struct registers;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) == 0 && restart_interrupted_call(&registers))
		ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}

/* Returns false if the thread has neither stopped nor ended by the deadline. */
static bool await_stop(struct stopped_thread *thread, uint64_t deadline_ms)
{
	int status = 0;
	pid_t reported;
	for (unsigned nap_us = 10; !(reported = waitpid(thread->tid, &status, __WALL | WNOHANG));) {
		if (monotonic_ms() > deadline_ms)
			return false;
		usleep(nap_us);
		nap_us = MIN(nap_us * 2, (unsigned)LONGEST_NAP_US);
	}
	thread->stopped = reported > 0 && WIFSTOPPED(status);
	if (!thread->stopped)
		return true;
	if (status >> 16 != PTRACE_EVENT_STOP)
		thread->signal = WSTOPSIG(status);
	else if (WSTOPSIG(status) == SIGTRAP)
		keep_call_blocked(thread->tid);
	else
		thread->job_stopped = true;
	return true;
}

static bool fail_to_stop(const struct stopped_thread *thread, struct error *err)
{
	return fail(err, "thread %d did not stop within %d s", thread->tid, STOP_TIMEOUT_MS / 1000);
}

static pid_t first_live_thread(const struct stopped_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++)
		if (process->threads.items[i].stopped || process->threads.items[i].watched)
			return process->threads.items[i].tid;
	return 0;
}

bool process_stop(struct stopped_process *process, pid_t pid, struct error *err)
{
	uint64_t deadline_ms = monotonic_ms() + STOP_TIMEOUT_MS;
	bool complete = true;
	/* A thread that is still running can start another, so look again until there is no new one. */
	for (size_t waited = process->threads.count; complete;) {
		complete = seize_new_threads(process, pid, err);
		if (waited == process->threads.count)
			break;
		for (; waited < process->threads.count; waited++) {
			struct stopped_thread *thread = &process->threads.items[waited];
			if (!thread->watched && !await_stop(thread, deadline_ms))
				complete = fail_to_stop(thread, err);
		}
	}
	return complete && (first_live_thread(process) || fail(err, "process %d has ended", pid));
}

/* With one thread, and in its tcache, malloc takes no lock: only the program counter tells. */
static bool may_be_in_malloc(const struct process_maps *maps, const struct stopped_thread *thread)
{
	struct user_regs_struct registers;
	if (!thread->stopped || thread->signal || thread->job_stopped ||
	    ptrace(PTRACE_GETREGS, thread->tid, NULL, &registers) != 0)
		return false;
	struct thread_state state;
	thread_state_set_registers(&state, &registers);
	const struct mapping *code = process_maps_find(maps, state.program_counter);
	long call = state.system_call;
	return code && module_is_libc(&(struct image_module){ .path = code->path }) &&
	       (call < 0 || call == SYS_brk || call == SYS_mmap || call == SYS_munmap || call == SYS_mremap ||
		call == SYS_mprotect || call == SYS_madvise);
}

/* A transfer that it has begun meanwhile must not be cut short, so it may have to run on. */
static bool stop_again(struct stopped_thread *thread, struct error *err)
{
	thread->stopped = false;
	thread->watched =
		read_sleep(thread->tid, &thread->sleep) && system_call_is_cut_short_by_stop(&thread->sleep.at.call);
	if (thread->watched)
		return true;
	if (ptrace(PTRACE_SEIZE, thread->tid, NULL, NULL) != 0)
		return true; /* It has ended. */
	ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	return await_stop(thread, monotonic_ms() + STOP_TIMEOUT_MS) || fail_to_stop(thread, err);
}

bool process_step_out_of_libc(struct stopped_process *process, pid_t pid, struct error *err)
{
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	if (!process_maps_read(&maps, first_live_thread(process), err))
		return false;
	uint64_t deadline_ms = monotonic_ms() + STEP_OUT_MS;
	for (bool any_ran = true; any_ran && monotonic_ms() < deadline_ms;) {
		any_ran = false;
		for (size_t i = 0; i < process->threads.count; i++) {
			struct stopped_thread *thread = &process->threads.items[i];
			if (!may_be_in_malloc(&maps, thread) || ptrace(PTRACE_DETACH, thread->tid, NULL, NULL) != 0)
				continue;
			any_ran = true;
			usleep(STEP_US);
			if (!stop_again(thread, err))
				return false;
		}
	}
	return process_stop(process, pid, err);
}

void process_note_watched(const struct stopped_process *process, struct graph *graph)
{
	size_t watched = 0, woken = 0;
	for (size_t i = 0; i < process->threads.count; i++) {
		const struct stopped_thread *thread = &process->threads.items[i];
		struct watched_sleep now;
		watched += thread->watched;
		woken += thread->watched &&
			 (!read_sleep(thread->tid, &now) || memcmp(&now, &thread->sleep, sizeof now) != 0);
	}
	if (watched)
		graph_note(
			graph, true,
			"Threads in the middle of a transfer were not stopped, as that would cut it short (%zu, of which %zu "
			"ran on). Blocks that only their registers hold, or that they moved, appear lost.",
			watched, woken);
}

void process_release(struct stopped_process *process)
{
	for (size_t i = process->threads.count; i--;) {
		const struct stopped_thread *thread = &process->threads.items[i];
		/* One that was killed meanwhile is hidden from its parent until we have seen it end. */
		if (thread->stopped && ptrace(PTRACE_DETACH, thread->tid, NULL, (void *)(intptr_t)thread->signal) != 0)
			waitpid(thread->tid, NULL, __WALL);
	}
	free(process->threads.items);
	*process = (struct stopped_process){ 0 };
}
