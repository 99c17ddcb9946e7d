// Built twice with -shared -fPIC: -DSITE=plugin_a -DSIZE=4001 and -DSITE=plugin_b -DSIZE=5002.
/* A library for dl_reuse and attach_dlopen; both builds have the same layout.
 * Each plugin_run() makes one call in SITE and leaks SIZE bytes. */
#include <stdlib.h>

#ifndef SITE
#define SITE plugin_a
#define SIZE 4001
#endif

static void *volatile sink;

__attribute__((noipa)) static void SITE(void)
{
	sink = malloc(SIZE);
}

void plugin_run(void)
{
	SITE();
	sink = NULL;
}
