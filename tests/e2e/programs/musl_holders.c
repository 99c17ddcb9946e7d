/* Holds blocks only from memory that musl allocates for itself, which no recording has: the thread-local variables of a
 * library that was loaded late, and the list of exit handlers once it has grown. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SITE __attribute__((noipa)) static

#ifdef PLUGIN
static __thread void *volatile kept;

void keep(void *block)
{
	kept = block;
}
#else
int __cxa_atexit(void (*handler)(void *), void *argument, void *module);

SITE void *hold(void)
{
	void *volatile block = calloc(1, 500);
	return block;
}

SITE void lose(void)
{
	/* Free memory that still points to it holds nothing. */
	void *volatile *freed = malloc(64);
	freed[4] = malloc(1000);
	free((void *)freed);
}

SITE void clear_stack(void)
{
	char below[16384];
	explicit_bzero(below, sizeof below);
}

int main(int argc, char **argv)
{
	void (*keep)(void *) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "keep");
	setvbuf(stdout, NULL, _IONBF, 0);
	puts("READY");
	getchar();
	keep(hold());
	for (int i = 0; i < 100; i++)
		__cxa_atexit(free, hold(), NULL);
	lose();
	clear_stack();
	puts("LOST");
	getchar();
}
#endif
