#include "common/process/remote/stopped_process.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/thread_pool.h"
#include "common/base/units.h"
#include "common/process/remote/refusals.h"
#include "common/process/remote/transfer.h"

enum { STOP_TIMEOUT_MS = 10000, STEP_OUT_MS = 50, STEP_US = 20, REAP_EVERY_NS = 50000000 };
enum { FIRST_PATIENCE_MS = 100, LOOK_AGAIN_MS = 5 };

struct stop_times {
	uint64_t deadline_ms;
	uint64_t patience_ms; /* How long the stopped threads are held for one in disk sleep. */
};

static struct stop_times stop_times_from_now(void)
{
	return (struct stop_times){ monotonic_ms() + STOP_TIMEOUT_MS, FIRST_PATIENCE_MS };
}

static bool is_in_disk_sleep(pid_t tid)
{
	struct thread_status status;
	return thread_status_read(tid, &status) && status.state == 'D';
}

static bool read_sleep(pid_t tid, struct watched_sleep *sleep)
{
	struct thread_status status;
	if (!thread_sleep_read(tid, &sleep->at) || !thread_status_read(tid, &status) || status.state != 'S')
		return false;
	sleep->switches = status.voluntary_switches;
	return true;
}

bool stopped_thread_has_woken(const struct stopped_thread *thread)
{
	struct watched_sleep now;
	return !read_sleep(thread->tracee.tid, &now) || memcmp(&now, &thread->sleep, sizeof now) != 0;
}

/* A thread that has ended is no failure. */
static bool request_stop(const struct target *target, struct stopped_thread *thread, pid_t tid, struct error *err)
{
	*thread = (struct stopped_thread){ .tracee = { .tid = tid, .stop = STOP_GONE } };
	thread->watched = read_sleep(tid, &thread->sleep) &&
			  transfer_stop_effect(target, tid, &thread->sleep.at.call) == EFFECT_CUT_SHORT;
	if (thread->watched || thread_is_kernel_worker(tid))
		return true;
	if (!tracee_seize(&thread->tracee, tid))
		return check_failed_seize(tid, target->name, err);
	tracee_request_pause(&thread->tracee);
	return true;
}

/* Waits for the threads that were asked to stop. Gives one that has not, or NULL; one in disk sleep if there is any. */
static const struct tracee *await_stops_by(struct stopped_process *process, uint64_t deadline_ms)
{
	const struct tracee *late = NULL;
	for (size_t i = 0; i < process->threads.count; i++) {
		struct tracee *tracee = &process->threads.items[i].tracee;
		if (tracee->stop != STOP_NONE)
			continue;
		if (tracee_pause_by(tracee, deadline_ms))
			transfer_complete(&process->target, tracee);
		else if (tracee->stop == STOP_NONE && (!late || is_in_disk_sleep(tracee->tid)))
			late = tracee;
	}
	return late;
}

static void release_for_now(struct stopped_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++) {
		struct stopped_thread *thread = &process->threads.items[i];
		if (tracee_is_paused(&thread->tracee)) {
			tracee_detach(&thread->tracee);
			thread->is_released = true;
		}
	}
}

/* A thread in vfork, or in a read from a slow disk, cannot stop until that is over, and that may even need one of the
 * other threads. So those run on meanwhile. Patience doubles each time, so that a process that always has such a
 * thread is stopped in the end. */
static bool await_stops(struct stopped_process *process, struct stop_times *times, struct error *err)
{
	bool others_run = false;
	for (;;) {
		uint64_t wait_ms = others_run ? LOOK_AGAIN_MS : times->patience_ms;
		const struct tracee *late = await_stops_by(process, MIN(monotonic_ms() + wait_ms, times->deadline_ms));
		if (!late)
			break;
		if (monotonic_ms() >= times->deadline_ms)
			return fail(err, "thread %d of %s did not stop within %d s", late->tid, process->target.name,
				    STOP_TIMEOUT_MS / 1000);
		others_run |= is_in_disk_sleep(late->tid);
		if (others_run)
			release_for_now(process);
	}
	if (others_run)
		times->patience_ms *= 2;
	return true;
}

static bool request_missing_stops(struct stopped_process *process, bool *any_was_missing, struct error *err)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	*any_was_missing = false;
	if (!tid_list_read(&list, process->target.pid))
		return fail_errno(err, "cannot list the threads of %s", process->target.name);
	size_t known_count = process->threads.count;
	for (size_t listed = 0; listed < list.tids.count; listed++) {
		pid_t tid = list.tids.items[listed];
		struct stopped_thread *known = NULL;
		for (size_t i = 0; i < known_count && !known; i++)
			if (process->threads.items[i].tracee.tid == tid)
				known = &process->threads.items[i];
		if (known && !known->is_released)
			continue;
		*any_was_missing = true;
		if (!request_stop(&process->target, known ?: ARRAY_APPEND(&process->threads), tid, err))
			return false;
	}
	return true;
}

/* A thread that is still running can start another, so this looks again until there is no new one. */
static bool stop_new_threads(struct stopped_process *process, struct error *err)
{
	struct stop_times times = stop_times_from_now();
	bool complete = true;
	for (bool any_was_missing = true; complete && any_was_missing;) {
		complete = request_missing_stops(process, &any_was_missing, err);
		complete &= await_stops(process, &times, err);
	}
	return complete;
}

/* With one thread, and in its tcache, malloc takes no lock: only the program counter tells. */
static bool may_be_in_malloc(const struct target *target, const struct tracee *tracee)
{
	const struct module *module = modules_at(&target->modules, registers_pc(&tracee->registers));
	long call = registers_call(&tracee->registers).number;
	return tracee->stop == STOP_PAUSED && module && module->role == MODULE_LIBC &&
	       (call < 0 || call == SYS_brk || call == SYS_mmap || call == SYS_munmap || call == SYS_mremap ||
		call == SYS_mprotect || call == SYS_madvise);
}

static bool step_out(struct stopped_process *process, struct error *err)
{
	const struct target *target = &process->target;
	struct stop_times times = stop_times_from_now();
	uint64_t deadline_ms = monotonic_ms() + STEP_OUT_MS;
	for (bool any_ran = true; any_ran && monotonic_ms() < deadline_ms;) {
		any_ran = false;
		for (size_t i = 0; i < process->threads.count; i++) {
			struct stopped_thread *thread = &process->threads.items[i];
			if (!may_be_in_malloc(target, &thread->tracee))
				continue;
			any_ran = true;
			tracee_detach(&thread->tracee);
			usleep(STEP_US);
			if (!request_stop(target, thread, thread->tracee.tid, err) ||
			    !await_stops(process, &times, err))
				return false;
		}
	}
	return stop_new_threads(process, err);
}

struct reaper {
	pid_t pid;
	_Atomic uint32_t is_needed; /* A futex. */
};

/* An exec kills the other threads, and waits until their tracer has seen them end. Meanwhile it holds a lock that
 * seizing a thread needs, so the tracer may be unable to look. This thread looks in its place. */
static void *reap_ended_threads(void *argument)
{
	struct reaper *reaper = argument;
	for (;;) {
		syscall(SYS_futex, &reaper->is_needed, FUTEX_WAIT, 1, &(struct timespec){ .tv_nsec = REAP_EVERY_NS });
		if (!reaper->is_needed)
			return NULL;
		AUTO(tid_list_deinit) struct tid_list list = { 0 };
		tid_list_read(&list, reaper->pid);
		for (size_t i = 1; i < list.tids.count; i++) {
			struct thread_status status;
			if (thread_status_read(list.tids.items[i], &status) && status.state == 'Z')
				waitpid(status.tid, NULL, __WALL | WNOHANG);
		}
	}
}

/* Our signals are held back, since to die between a stop and its repair would leave a call cut short. */
static bool run_guarded(bool (*work)(struct stopped_process *, struct error *), struct stopped_process *process,
			struct error *err)
{
	sigset_t all, previous;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &previous);
	struct reaper reaper = { process->target.pid, .is_needed = 1 };
	pthread_t thread;
	bool has_reaper = pthread_create(&thread, NULL, reap_ended_threads, &reaper) == 0;
	bool done = work(process, err);
	futex_clear_and_wake(&reaper.is_needed);
	if (has_reaper)
		pthread_join(thread, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return done && target_check_same_program(&process->target, err);
}

bool process_stop(struct stopped_process *process, pid_t pid, struct error *err)
{
	return target_open_any(&process->target, pid, err) && run_guarded(stop_new_threads, process, err);
}

bool process_step_out_of_libc(struct stopped_process *process, struct error *err)
{
	return run_guarded(step_out, process, err);
}

/* The main thread goes first. While it is traced, a signal that the process ignores could still wake the others. */
void process_release(struct stopped_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++)
		if (tracee_is_paused(&process->threads.items[i].tracee))
			tracee_detach(&process->threads.items[i].tracee);
	free(process->threads.items);
	target_close(&process->target);
	*process = PROCESS_NOT_STOPPED;
}
