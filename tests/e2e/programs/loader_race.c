/* Usage: loader_race PLUGIN_A PLUGIN_B. Allocates inside dl_iterate_phdr while two threads load and unload libraries.
 * Right answer: in_callback 2000 calls / 20000 leaked, plugin_a 300 / 1200300, plugin_b 300 / 1500600. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "sites.h"

LEAKS(in_callback, 10)

static int visit(struct dl_phdr_info *module, size_t size, void *argument)
{
	in_callback();
	return module || size || argument;
}

static void *load_repeatedly(void *path)
{
	for (int i = 0; i < 300; i++) {
		void *library = dlopen(path, RTLD_NOW | (i % 2 ? RTLD_DEEPBIND : 0));
		REQUIRE(library);
		((void (*)(void))dlsym(library, "plugin_run"))();
		dlclose(library);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[2];
	REQUIRE(argc == 3);
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, load_repeatedly, argv[1 + i]);
	for (int i = 0; i < 2000; i++)
		dl_iterate_phdr(visit, NULL);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
