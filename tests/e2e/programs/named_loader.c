// build: -ldl
// Loads the library argv[1], runs the shell command argv[2] if there is one, then calls the library.
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
	int (*entry)(size_t) = library ? (int (*)(size_t))dlsym(library, "entry") : NULL;
	if (!entry || (argc > 2 && system(argv[2]) != 0))
		return 1;
	return entry(4300) != 0;
}
