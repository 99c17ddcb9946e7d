/* A library that allocates and maps when Ruby has already freed its threads. */
#include <stdlib.h>
#include <sys/mman.h>

void ruby_vm_at_exit(void (*hook)(void *vm));

static void *volatile sink;

static void allocate(void *vm)
{
	(void)vm;
	free(sink = malloc(7777));
	munmap(mmap(NULL, 7777, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 7777);
}

void add_exit_hook(void)
{
	ruby_vm_at_exit(allocate);
}
