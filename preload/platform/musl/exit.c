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

/* The priority puts it after the library's other destructors. */
__attribute__((destructor(101))) static void run_handlers(void)
{
	while (handler_count)
		handlers[--handler_count](exit_status, NULL);
}
