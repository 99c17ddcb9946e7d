/* Loads a second C library with dlmopen, and a library by RUNPATH into the first namespace. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "sites.h"

int main(int argc, char **argv)
{
	(void)argv;
	REQUIRE(dlmopen(LM_ID_BASE, "plugin_a.so", RTLD_NOW));
	REQUIRE(argc == 1 || dlmopen(LM_ID_NEWLM, "plugin_a.so", RTLD_NOW));
	return 0;
}
