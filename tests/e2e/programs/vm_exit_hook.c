/* A library that allocates when Ruby has already freed its threads. */
#include <stdlib.h>

void ruby_vm_at_exit(void (*hook)(void *vm));

static void *volatile sink;

static void allocate(void *vm)
{
	(void)vm;
	free(sink = malloc(7777));
}

void add_exit_hook(void)
{
	ruby_vm_at_exit(allocate);
}
