#include "common/process/signal_fate.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/fatal_signal.h"
#include "common/process/process_memory.h"
#include "common/process/threads.h"

enum { WATCH_MS = 20, RETRY_US = 300 };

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

/* Whether a thread was seen that did not block the signal, and one that waited for it. */
struct sightings {
	bool has_taker, has_waiter;
};

static void look_at_threads(pid_t pid, int number, struct sightings *of_first, struct sightings *of_others)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, pid);
	for (size_t i = 0; i < list.tids.count; i++) {
		struct thread_status status;
		if (!thread_is_live(list.tids.items[i], &status) || (status.blocked_signals & SIGNAL_BIT(number)))
			continue;
		struct sightings *seen = status.tid == pid ? of_first : of_others;
		seen->has_taker = true;
		seen->has_waiter = seen->has_waiter || waits_for_signal(status.tid, number);
	}
}

bool signal_would_end_process(pid_t pid, int number)
{
	/* All threads share the handlers, and even a first thread that has ended shows them. */
	struct thread_status first;
	if (!signal_ends_by_default(number) || !thread_status_read(pid, &first) ||
	    ((first.caught_signals | first.ignored_signals) & SIGNAL_BIT(number)))
		return false;
	/* One look can mislead either way. The C library blocks all signals for a moment while a thread starts another
	 * or ends, and a thread that is waking from sigtimedwait looks like one that would take the signal. */
	struct sightings of_first = { 0 }, of_others = { 0 };
	for (uint64_t end_ms = monotonic_ms() + WATCH_MS;; usleep(RETRY_US)) {
		look_at_threads(pid, number, &of_first, &of_others);
		if (of_first.has_waiter || monotonic_ms() > end_ms)
			break;
	}
	/* The kernel prefers the first thread. */
	const struct sightings *seen = of_first.has_taker ? &of_first : &of_others;
	return seen->has_taker && !seen->has_waiter;
}
