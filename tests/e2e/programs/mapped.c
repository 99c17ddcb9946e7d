/* Anonymous mappings made by the program itself. Bytes still mapped at exit: map_kept 33554432,
 * map_trimmed 6291456 (a 2 MiB hole in 8 MiB), map_returned 0. big_block is heap (1 call / 4194304 leaked), and is
 * not counted again as a mapping. Prints OK. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SITE __attribute__((noipa)) static void
#define MAP(n) mmap(NULL, n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

enum { MIB = 1 << 20 };

static char *volatile sink;

SITE map_kept(void)
{
	sink = MAP(32 * MIB);
}
SITE map_trimmed(void)
{
	sink = MAP(8 * MIB);
	munmap(sink + MIB, 2 * MIB);
}
SITE map_returned(void)
{
	sink = MAP(16 * MIB);
	munmap(sink, 16 * MIB);
}
SITE big_block(void)
{
	sink = malloc(4 * MIB);
}

int main(void)
{
	map_kept();
	map_trimmed();
	map_returned();
	big_block();
	puts("OK");
	return 0;
}
