/* Usage: loads_and_dies LIBRARY  Waits for a byte, has zlib allocate, and is killed at once. */
#include "sites.h"

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	puts("READY");
	char byte;
	REQUIRE(argc == 2 && fflush(stdout) == 0 && read(STDIN_FILENO, &byte, 1) == 1);
	void *library = dlopen(argv[1], RTLD_NOW);
	REQUIRE(library);
	static void *stream[14];
	int (*start)(void *stream, int window_bits, const char *version, int bytes) = dlsym(library, "inflateInit2_");
	REQUIRE(start && start(stream, 15, "1.2", sizeof stream) == 0);
	return raise(SIGKILL);
}
