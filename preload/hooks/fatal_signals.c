/* With --find-leaks, a program that is about to end itself by a signal first waits for the search, as it would in exit.
 * The library installs no handler, so these calls are all that it can know of such an end. */
#include <signal.h>

#include "common/process/fatal_signal.h"
#include "preload/hooks/leak_search.h"
#include "preload/platform/hook.h"
#include "preload/platform/system.h"

static void hold_if_fatal(int number, const struct call_frame *frame)
{
	/* The kernel's struct sigaction, which starts with the handler. */
	uintptr_t action[4];
	uint64_t blocked = 0;
	if (!signal_ends_by_default(number) || SYSCALL(SYS_rt_sigaction, number, NULL, action, sizeof blocked) != 0 ||
	    action[0] != (uintptr_t)SIG_DFL)
		return;
	SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
	leak_search_hold_for_signal(frame, blocked >> (number - 1) & 1);
}

HOOK(HOOK_ANY, int, raise, int number)
{
	if (leak_search_is_wanted())
		hold_if_fatal(number, CALL_FRAME);
	return REAL(raise)(number);
}

HOOK(HOOK_ANY, int, kill, pid_t pid, int number)
{
	if (leak_search_is_wanted() && (!pid || pid == SYSCALL(SYS_getpid)))
		hold_if_fatal(number, CALL_FRAME);
	return REAL(kill)(pid, number);
}

/* A handler can delay these two, but hardly ever prevents the end. */
HOOK(HOOK_ANY, void, abort, void)
{
	leak_search_hold_for_signal(CALL_FRAME, false);
	REAL(abort)();
}

HOOK(HOOK_ANY, void, __assert_fail, const char *condition, const char *file, unsigned line, const char *function)
{
	leak_search_hold_for_signal(CALL_FRAME, false);
	REAL(__assert_fail)(condition, file, line, function);
}
