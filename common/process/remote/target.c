#include "common/process/remote/target.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"
#include "common/process/live_thread.h"
#include "common/process/pid_namespace.h"
#include "common/process/proc_files.h"
#include "common/process/process_memory.h"
#include "common/process/program_type.h"
#include "common/process/remote/refusals.h"
#include "common/process/threads.h"

enum { START_UP_WAIT_MS = 2000, TURN_WAIT_MS = 10000, RETRY_US = 2000, DYING_WAIT_US = 30000 };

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

static bool fail_ended(const struct target *target, struct error *err)
{
	struct thread_status status;
	if (!thread_status_read(target->pid, &status))
		return fail(err, "%s has ended; attach to a running process", target->name);
	if (status.state == 'Z' || status.state == 'X')
		return fail(err, "%s is a zombie: it has ended already; attach to a running process", target->name);
	return fail(err, "%s is a kernel thread or is ending; attach to a running program", target->name);
}

static bool explain_closed_memory(const struct target *target, const struct thread_status *status, int cause,
				  struct error *err)
{
	if (cause != EACCES && cause != EPERM)
		return fail(err, "cannot open the memory of %s: %s", target->name, strerror(cause));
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
	const char *loaded = target->modules.program_loaded_from;
	AUTO_CLOSE int root_fd = loaded ? process_open_link(target->pid, "root", O_PATH | O_DIRECTORY) : -1;
	cleanup_close(&target->program_fd);
	target->program_fd = loaded ? openat(root_fd, loaded + strspn(loaded, "/"), O_PATH | O_CLOEXEC)
				    : process_open_link(target->pid, "exe", O_PATH);
	snprintf(target->program_path, sizeof target->program_path, "/proc/self/fd/%d", target->program_fd);
	memset(target->program_name, 0, sizeof target->program_name);
	if (loaded)
		snprintf(target->program_name, sizeof target->program_name, "%s", loaded);
	else if (readlink(target->program_path, target->program_name, sizeof target->program_name - 1) < 0)
		*target->program_name = '\0';
}

enum inspection { INSPECTION_DONE, INSPECTION_FAILED, INSPECTION_LOST_THREAD };

static enum inspection inspect_through(struct target *target, pid_t tid, struct thread_status *status,
				       struct error *err)
{
	if (!thread_is_live(tid, status))
		return INSPECTION_LOST_THREAD;
	cleanup_close(&target->memory_fd);
	target->memory_fd = process_memory_open(tid, O_RDWR);
	int cause = errno;
	if (target->memory_fd >= 0 && !wait_for_turn(target, err))
		return INSPECTION_FAILED;
	/* The file of a thread that has just ended may open, and show nothing. */
	if (!thread_is_live(tid, status) || (target->memory_fd < 0 && (cause == ESRCH || cause == ENOENT)))
		return INSPECTION_LOST_THREAD;
	if (target->memory_fd < 0) {
		explain_closed_memory(target, status, cause, err);
		return INSPECTION_FAILED;
	}
	if (!modules_read(&target->modules, target->pid, target->memory_fd, err))
		return thread_is_live(tid, status) ? INSPECTION_FAILED : INSPECTION_LOST_THREAD;
	find_program(target);
	return INSPECTION_DONE;
}

static bool inspect(struct target *target, struct thread_status *status, struct error *err)
{
	THROUGH_LIVE_THREAD (tid, target->pid) {
		enum inspection result = inspect_through(target, tid, status, err);
		if (result != INSPECTION_LOST_THREAD)
			return result == INSPECTION_DONE;
	}
	if (process_has_ended(target->pid))
		return fail_ended(target, err);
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
	cleanup_close(&target->program_fd);
	target->memory_fd = target->program_fd = -1;
}

bool target_check_same_program(const struct target *target, struct error *err)
{
	/* Reading an address that is not mapped is an error. An address space that is gone reads as empty. */
	char byte;
	if (target->memory_fd < 0 || pread(target->memory_fd, &byte, sizeof byte, 0) != 0)
		return true;
	if (process_is_live(target->pid))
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
