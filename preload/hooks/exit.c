/* Adding a handler for exit or quick_exit takes a lock that glibc's fork does not reset. A child that another thread
 * forks just then would hang for ever in its own exit. So a library that is loaded into a running process adds no
 * handler there until that process exits. */
#include "preload/hooks/exit.h"

#include "preload/hooks/allocation.h"
#include "preload/hooks/leak_search.h"

static bool has_quick_exit_handler;

static void announce_exit(int status)
{
	struct sender *sender = recording_is_of_this_process() ? recorder_enter(CALL_FRAME) : NULL;
	if (!sender)
		return;
	sender_send(sender, WIRE_EXIT, libc_exit_code(status), NULL, 0);
	sender_wait(sender);
	sender_release(sender);
}

static void in_exit(int status, UNUSED void *argument)
{
	leak_search_hold_in_handler(CALL_FRAME);
	announce_exit(status);
	KEEP_FRAME();
}

static void in_quick_exit(void)
{
	leak_search_hold_in_handler(CALL_FRAME);
	KEEP_FRAME();
}

static bool adds_handlers_at_once(void)
{
	return hook_setting.preloaded || LIBC_FORK_RESETS_EXIT_LOCK;
}

/* At launch these precede the program's handlers and the loader's, so they run after every destructor. */
void exit_prepare(void)
{
	if (!adds_handlers_at_once())
		return;
	libc_on_exit(in_exit);
	has_quick_exit_handler = libc_at_quick_exit(in_quick_exit);
}

/* A handler that is added now runs after the last destructor too. It takes the place that the loader's has just left,
 * so nothing is allocated. */
__attribute__((destructor)) static void among_destructors(void)
{
	if (!adds_handlers_at_once() && !libc_is_foreign() && recording_is_of_this_process())
		libc_on_exit(in_exit);
}

#define QUICK_EXIT(scope, name) \
	HOOK_AS(scope, "quick_exit", void, name, int status) \
	{ \
		if (!has_quick_exit_handler) \
			leak_search_hold(CALL_FRAME); \
		REAL(name)(status); \
	}

// clang-format off
QUICK_EXIT(HOOK_ANY, quick_exit)
QUICK_EXIT(HOOK_OLDER_VERSION, older_quick_exit)
// clang-format on

HOOK(HOOK_ANY, void, _exit, int status)
{
	announce_exit(status);
	leak_search_hold(CALL_FRAME);
	REAL(_exit)(status);
}

HOOK(HOOK_ANY, void, _Exit, int status)
{
	announce_exit(status);
	leak_search_hold(CALL_FRAME);
	REAL(_Exit)(status);
}
