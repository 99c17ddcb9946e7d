/* Built twice, once with SECOND. The code is the same length in both, and the frames differ. */
#include "hostile.h"

#ifdef SECOND
#define ROUTE route_plugin_b
#define FRAME_BYTES 72
#else
#define ROUTE route_plugin_a
#define FRAME_BYTES 24
#endif

void ROUTE(struct job *job, work *next)
{
	char frame[FRAME_BYTES];
	__asm__ volatile("" : : "r"(frame) : "memory");
	next(job);
	NO_TAIL_CALL();
}

/* In a namespace of its own, the plugin does not see the program. */
#pragma weak plugin_comes_or_goes

__attribute__((constructor, destructor)) static void come_or_go(void)
{
	if (plugin_comes_or_goes)
		plugin_comes_or_goes();
}
