#include "collector/server/barrier.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <unistd.h>

#include "common/process/own_filter.h"
#include "common/process/threads.h"

static bool works_for_us;
static int our_filters;

static void try_barrier(void)
{
	static const struct needed_call calls[] = {
		NEEDED_CALL(membarrier, MEMBARRIER_CMD_QUERY),
		NEEDED_CALL(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED),
		NEEDED_CALL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED),
		{ .name = "" },
	};
	const char *forbidden;
	our_filters = own_filter_count();
	if (!own_filter_allows((const struct needed_call *[]){ calls, NULL }, &forbidden))
		return;
	long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
	works_for_us = commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

bool barrier_is_allowed(pid_t pid)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, try_barrier);
	/* Filters are inherited and never removed, so a process with as many as we have has ours. */
	struct thread_status status;
	return works_for_us && thread_status_read(pid, &status) &&
	       (!status.seccomp_mode || (our_filters && status.seccomp_filters == our_filters));
}
