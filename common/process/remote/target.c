#include "common/process/remote/target.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"
#include "common/process/pid_namespace.h"
#include "common/process/proc_files.h"
#include "common/process/process_memory.h"
#include "common/process/program_type.h"
#include "common/process/remote/refusals.h"
#include "common/process/threads.h"

enum { START_UP_WAIT_MS = 2000, TURN_WAIT_MS = 10000, MOST_INSPECTIONS = 100, RETRY_US = 2000, DYING_WAIT_US = 30000 };

static bool identify(struct target *target, pid_t pid, struct error *err)
{
	*target = TARGET_CLOSED;
	if (!proc_is_ours(err))
		return false;
	struct thread_status status;
	if (pid <= 0 || !thread_status_read(pid, &status))
		return fail(err, "there is no process %d; look up its id with ps, outside any container it is in", pid);
	if (status.process == getpid())
		return fail(err, "process %d is this heaptrack; give the id of the program to record", pid);
	target->pid = status.process;
	thread_status_read(target->pid, &status);
	AUTO_FREE char *name = escape_for_terminal(status.name);
	snprintf(target->name, sizeof target->name, "process %d (%.40s)", target->pid, name);
	return true;
}

static bool look_for_live_thread(struct target *target, struct thread_status *status)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, target->pid);
	for (size_t i = 0; i < list.tids.count; i++) {
		target->live_tid = list.tids.items[i];
		if (thread_status_read(target->live_tid, status) && status->has_memory)
			return true;
	}
	return false;
}

static bool find_live_thread(struct target *target, struct thread_status *status, struct error *err)
{
	/* The list may be out of date at once: a thread that calls exec takes the process's id. */
	enum { LOOKS = 3 };
	for (int look = 0; look < LOOKS; look++)
		if (look_for_live_thread(target, status))
			return true;
	if (!thread_status_read(target->pid, status))
		return fail(err, "%s has ended; attach to a running process", target->name);
	if (status->state == 'Z' || status->state == 'X')
		return fail(err, "%s is a zombie: it has ended already; attach to a running process", target->name);
	return fail(err, "%s is a kernel thread or is ending; attach to a running program", target->name);
}

static bool open_memory(struct target *target, const struct thread_status *status, struct error *err)
{
	if (target->memory_fd >= 0)
		close(target->memory_fd);
	target->memory_fd = process_memory_open(target->live_tid, O_RDWR);
	if (target->memory_fd >= 0)
		return true;
	int cause = errno;
	struct thread_status now;
	if (!thread_status_read(target->live_tid, &now) || !now.has_memory)
		return fail(err, "%s has ended or started another program", target->name);
	errno = cause;
	if (errno != EACCES && errno != EPERM)
		return fail_errno(err, "cannot open the memory of %s", target->name);
	struct trace_rights rights;
	trace_rights_read(&rights, status);
	return refuse_for_rights(&rights, target->name, err);
}

/* Two borrowers at once would take the same place for their stubs. The lock goes with the descriptor. */
static bool wait_for_turn(const struct target *target, struct error *err)
{
	uint64_t deadline_ms = monotonic_ms() + TURN_WAIT_MS;
	while (flock(target->memory_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
		if (monotonic_ms() > deadline_ms)
			return fail(err, "another heaptrack is attaching to %s; wait for it or end it", target->name);
		usleep(RETRY_US);
	}
	return true;
}

static bool check_program(const struct target *target, struct error *err)
{
	struct program program;
	program_inspect(target->program_path, &program);
	return program_can_load_library(&program, target->name, err);
}

/* Where the loader was run as a program, it is the loader that /proc calls the executable. */
static void find_program(struct target *target)
{
	struct proc_path exe = proc_path(target->live_tid, "exe");
	const char *loaded = target->modules.program_loaded_from;
	memset(target->program_name, 0, sizeof target->program_name);
	if (loaded) {
		snprintf(target->program_name, sizeof target->program_name, "%s", loaded);
		snprintf(target->program_path, sizeof target->program_path, "/proc/%d/root%s", target->live_tid,
			 loaded);
	} else {
		if (readlink(exe.text, target->program_name, sizeof target->program_name - 1) < 0)
			*target->program_name = '\0';
		snprintf(target->program_path, sizeof target->program_path, "%s", exe.text);
	}
}

static bool inspect_once(struct target *target, struct thread_status *status, struct error *err)
{
	if (!find_live_thread(target, status, err) || !open_memory(target, status, err) ||
	    !wait_for_turn(target, err) || !find_live_thread(target, status, err) ||
	    !modules_read(&target->modules, target->live_tid, target->memory_fd, err))
		return false;
	find_program(target);
	return true;
}

/* Once the first thread has ended, the process can only be seen through another, which may end at any time too. */
static bool has_lost_live_thread(const struct target *target)
{
	struct thread_status first, chosen;
	return thread_status_read(target->pid, &first) && !first.has_memory && first.thread_count > 1 &&
	       !(thread_status_read(target->live_tid, &chosen) && chosen.has_memory);
}

static bool inspect(struct target *target, struct thread_status *status, struct error *err)
{
	for (int tries = 0; tries < MOST_INSPECTIONS; tries++) {
		if (inspect_once(target, status, err))
			return true;
		if (!has_lost_live_thread(target))
			return false;
	}
	return fail(
		err,
		"%s is ending, or its threads come and go too fast to be caught; try again, or start it under heaptrack",
		target->name);
}

bool target_open_any(struct target *target, pid_t pid, struct error *err)
{
	struct thread_status status;
	return identify(target, pid, err) && inspect(target, &status, err);
}

bool target_open(struct target *target, pid_t pid, struct error *err)
{
	if (!identify(target, pid, err))
		return false;
	for (uint64_t deadline_ms = monotonic_ms() + START_UP_WAIT_MS; monotonic_ms() < deadline_ms; usleep(RETRY_US)) {
		struct thread_status status;
		if (!inspect(target, &status, err) || !check_thread_state(&status, target->name, err))
			return false;
		if (target->modules.libc)
			return true;
		if (!check_program(target, err))
			return false;
	}
	return fail(err,
		    "%s has loaded neither glibc nor musl, one of which heaptrack's library needs; link it with one",
		    target->name);
}

void target_close(struct target *target)
{
	modules_deinit(&target->modules);
	/* A child that we forked meanwhile would keep the lock. */
	if (target->memory_fd >= 0)
		flock(target->memory_fd, LOCK_UN);
	cleanup_close(&target->memory_fd);
	target->memory_fd = -1;
}

bool target_check_same_program(const struct target *target, struct error *err)
{
	/* Reading an address that is not mapped is an error. An address space that is gone reads as empty. */
	char byte;
	if (target->memory_fd < 0 || pread(target->memory_fd, &byte, sizeof byte, 0) != 0)
		return true;
	struct thread_status status;
	if (thread_status_read(process_live_thread(target->pid), &status) && status.has_memory)
		return fail(err, "%s has started another program; try again", target->name);
	return fail(err, "%s has ended", target->name);
}

bool target_blame_end(const struct target *target, struct error *err)
{
	/* The threads of a process go one by one, and its address space with the last. */
	usleep(DYING_WAIT_US);
	target_check_same_program(target, err);
	return false;
}

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t length)
{
	return process_memory_read(target->memory_fd, address, bytes, length) == length;
}

bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t length)
{
	return pwrite(target->memory_fd, bytes, length, address) == (ssize_t)length;
}
