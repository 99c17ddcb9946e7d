// build: -shared -fPIC
/* A plugin whose image has ROOM bytes of zeros. Each plugin_run() leaks 10 bytes in SITE. */
#include "sites.h"

#ifndef SITE
#define SITE in_a
#define ROOM 8
#endif

char room[ROOM];

static void *volatile block;

OWN_FRAME void SITE(void)
{
	block = malloc(10);
}

void plugin_run(void)
{
	SITE();
	room[0]++;
}
