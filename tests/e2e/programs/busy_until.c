/* Usage: busy_until STOP_FILE. Prints READY, allocates as fast as it can until that file appears, and prints its count
 * of calls, which are all under busy. */
#include <unistd.h>

#include "sites.h"

OWN_FRAME void busy(size_t size)
{
	sink = malloc(size);
	free(sink);
}

int main(int argc, char **argv)
{
	unsigned seed = 1;
	long calls = 0;
	REQUIRE(argc == 2);
	setlinebuf(stdout);
	puts("READY");
	do
		for (int i = 0; i < 10000; i++, calls++)
			busy(rand_r(&seed) % 1000);
	while (access(argv[1], F_OK) != 0);
	printf("%ld\n", calls);
	return 0;
}
