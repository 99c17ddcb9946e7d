/* Closes ./library.so from a frame that only the walk with all registers can leave. */
#include <dlfcn.h>

#include "through_rbx.h"

static void *library;
static volatile int result;

static void close_library(void)
{
	result = dlclose(library);
}

int main(void)
{
	library = dlopen("./library.so", RTLD_NOW);
	through_rbx(close_library);
	return result;
}
