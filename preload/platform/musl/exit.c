/* musl has no on_exit. It runs destructors after the handlers of atexit, and those of the first library last. */
#include "preload/platform/hook.h"

static void (*handlers[2])(int status, void *unused);
static size_t handler_count;
static int exit_status = LIBC_STATUS_UNKNOWN;

void libc_on_exit(void (*handler)(int status, void *unused))
{
	if (handler_count < ARRAY_LENGTH(handlers))
		handlers[handler_count++] = handler;
}

HOOK(HOOK_ANY, void, exit, int status)
{
	exit_status = status & 0xff;
	REAL(exit)(status);
}

/* Each handler has a destructor that jumps to it, so that it is as many frames from the program as under glibc. The
 * priorities put them after the library's other destructors. */
__attribute__((destructor(102))) static void run_second_handler(void)
{
	if (handler_count > 1)
		handlers[1](exit_status, NULL);
}

__attribute__((destructor(101))) static void run_first_handler(void)
{
	if (handler_count > 0)
		handlers[0](exit_status, NULL);
}
