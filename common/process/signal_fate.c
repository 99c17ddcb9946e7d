#include "common/process/signal_fate.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/fatal_signal.h"
#include "common/process/process_memory.h"
#include "common/process/threads.h"

enum { BLOCKED_WAIT_MS = 20, RETRY_US = 300 };

/* A thread in sigwait shows the signals that it waits for as not blocked. */
static bool waits_for_signal(pid_t tid, int number)
{
	struct thread_sleep sleep;
	if (!thread_sleep_read(tid, &sleep) || sleep.call.number != SYS_rt_sigtimedwait)
		return false;
	AUTO_CLOSE int memory_fd = process_memory_open(tid, O_RDONLY);
	uint64_t set;
	return process_memory_read(memory_fd, sleep.call.arguments[0], &set, sizeof set) == sizeof set &&
	       (set & SIGNAL_BIT(number));
}

static bool has_thread_to_take(pid_t pid, int number)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, pid);
	for (size_t i = 0; i < list.tids.count; i++) {
		struct thread_status status;
		if (thread_is_live(list.tids.items[i], &status) && !(status.blocked_signals & SIGNAL_BIT(number)) &&
		    !waits_for_signal(status.tid, number))
			return true;
	}
	return false;
}

bool signal_would_end_process(pid_t pid, int number)
{
	/* All threads share the handlers, and even a first thread that has ended shows them. */
	struct thread_status first;
	if (!signal_ends_by_default(number) || !thread_status_read(pid, &first) ||
	    ((first.caught_signals | first.ignored_signals) & SIGNAL_BIT(number)))
		return false;
	/* The C library blocks all signals for a moment while a thread starts another, spawns a process or ends. */
	for (uint64_t deadline_ms = monotonic_ms() + BLOCKED_WAIT_MS; !has_thread_to_take(pid, number);
	     usleep(RETRY_US))
		if (monotonic_ms() > deadline_ms)
			return false;
	return true;
}
