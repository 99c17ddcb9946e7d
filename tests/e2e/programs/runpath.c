// build: -Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins
/* Loads plugins/plugin_a.so by its bare name, which only this executable's RUNPATH can find.
 * Right answer: plugin_a 1 call / 4001 leaked. Prints OK. */
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
	void *lib = dlopen("plugin_a.so", RTLD_NOW);
	if (!lib)
		return printf("FAIL %s\n", dlerror()), 1;
	((void (*)(void))dlsym(lib, "plugin_run"))();
	puts("OK");
	return 0;
}
