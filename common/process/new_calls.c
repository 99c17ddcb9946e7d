#include "common/process/new_calls.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "common/base/newer_linux.h"
#include "common/process/own_filter.h"

/* The oldest first: a filter that does not know one does not know those after it. */
enum { PIDFD_OPEN, FUTEX_WAITV_CALL, CALL_COUNT };
static const struct needed_call calls[CALL_COUNT + 1] = {
	NEEDED_CALL(pidfd_open, VARIES),
	NEEDED_CALL(futex_waitv, VARIES, VARIES, 0, VARIES, CLOCK_MONOTONIC),
};

static int harmless_count;

static void ask_filters(void)
{
	const char *forbidden;
	if (own_filter_allows((const struct needed_call *const[]){ calls, NULL }, &forbidden) || !forbidden)
		harmless_count = CALL_COUNT;
	else if (forbidden == calls[FUTEX_WAITV_CALL].name)
		harmless_count = FUTEX_WAITV_CALL;
}

static bool is_harmless(int call)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, ask_filters);
	return call < harmless_count;
}

int new_calls_open_pidfd(pid_t pid)
{
	if (is_harmless(PIDFD_OPEN))
		return (int)syscall(SYS_pidfd_open, pid, 0);
	errno = ENOSYS;
	return -1;
}

bool new_calls_may_try_futex_waitv(void)
{
	return is_harmless(FUTEX_WAITV_CALL);
}
