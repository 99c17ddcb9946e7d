/* Usage: dl_reuse ./plugin_a.so ./plugin_b.so. Loads, runs and unloads each from one call site, at the same address.
 * Right answer: plugin_a 10 calls / 40010 leaked in plugin_a.so, plugin_b 10 / 50020 in plugin_b.so.
 * Prints OK, or SKIP if the loader chose different addresses. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) static void *load_and_run(const char *path)
{
	void *lib = dlopen(path, RTLD_NOW);
	if (!lib) {
		printf("FAIL %s\n", dlerror());
		exit(1);
	}
	void (*run)(void) = (void (*)(void))dlsym(lib, "plugin_run");
	for (int i = 0; i < 10; i++)
		run();
	dlclose(lib);
	return (void *)run;
}

int main(int argc, char **argv)
{
	void *first = NULL;
	int same = 1;
	for (int i = 1; i < argc; i++) {
		void *at = load_and_run(argv[i]);
		if (!first)
			first = at;
		same &= at == first;
	}
	puts(same ? "OK" : "SKIP different addresses");
	return 0;
}
