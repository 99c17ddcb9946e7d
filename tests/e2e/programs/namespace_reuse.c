/* Usage: namespace_reuse ./a.so ./b.so. Loads each into a second namespace, where it calls back, and unloads it.
 * With -DCALLER=NAME, this is such a library. Right answer: 10 calls / 1000 leaked under each NAME. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "sites.h"

#ifdef CALLER
OWN_FRAME void CALLER(void (*callback)(void))
{
	callback();
}

void call_back(void (*callback)(void))
{
	CALLER(callback);
}
#else
LEAKS(called_back, 100)

int main(int argc, char **argv)
{
	Lmid_t other;
	REQUIRE(dlinfo(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW), RTLD_DI_LMID, &other) == 0);
	for (int i = 1; i < argc; i++) {
		void *library = dlmopen(other, argv[i], RTLD_NOW);
		REQUIRE(library);
		for (int call = 0; call < 10; call++)
			((void (*)(void (*)(void)))dlsym(library, "call_back"))(called_back);
		dlclose(library);
	}
	return 0;
}
#endif
