/* Usage: many_libraries COUNT. Loads ./libraries/0.so and so on, one after another, and allocates in each. Those are
 * copies of this file, built with -shared. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile sink;

void allocate(void)
{
	for (int i = 0; i < 100; i++)
		free(sink = malloc(16));
}

int main(int argc, char **argv)
{
	for (int i = 0; argc == 2 && i < atoi(argv[1]); i++) {
		char path[64];
		snprintf(path, sizeof path, "./libraries/%d.so", i);
		void *library = dlopen(path, RTLD_NOW);
		if (!library)
			return 1;
		((void (*)(void))dlsym(library, "allocate"))();
	}
	return 0;
}
