/* musl has no on_exit. It runs destructors after the handlers of atexit, and those of the first library last. */
#include "preload/platform/hook.h"

static void (*exit_handler)(int status, void *unused);
static int exit_status = LIBC_STATUS_UNKNOWN;

HOOK(HOOK_ANY, void, exit, int status)
{
	exit_status = status & 0xff;
	REAL(exit)(status);
}

/* This and the next go on by a jump, so that the handler is as many frames from the program as under glibc. */
static void run_handler(UNUSED void *argument)
{
	exit_handler(exit_status, NULL);
}

__attribute__((destructor)) static void among_destructors(void)
{
	if (exit_handler && hook_setting.preloaded)
		run_handler(NULL);
}

/* An attach loads the library without its destructors: see hide_destructors() in common/process/remote/library.c. */
void libc_on_exit(void (*handler)(int status, void *unused))
{
	exit_handler = handler;
	if (!hook_setting.preloaded && __cxa_atexit)
		__cxa_atexit(run_handler, NULL, NULL);
}
