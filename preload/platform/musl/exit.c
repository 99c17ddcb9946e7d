/* musl has no on_exit. It runs destructors after the handlers of atexit, and those of the first library last. */
#include "preload/platform/hook.h"

static void (*exit_handler)(int status, void *unused);
static int exit_status = LIBC_STATUS_UNKNOWN;

void libc_on_exit(void (*handler)(int status, void *unused))
{
	exit_handler = handler;
}

HOOK(HOOK_ANY, void, exit, int status)
{
	exit_status = status & 0xff;
	REAL(exit)(status);
}

/* It jumps to the handler, so that this is as many frames from the program as under glibc. The priority puts it after
 * the library's other destructors. */
__attribute__((destructor(101))) static void run_handler(void)
{
	if (exit_handler)
		exit_handler(exit_status, NULL);
}
