/* Pages still mapped at exit: grown 8, map_for_growing 0, failed_to_grow 2, overlaid 3 (of 4), rounded 1, of_a_file 0.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sites.h"

#define PAGE ((size_t)getpagesize())

#define MAP(bytes) mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

OWN_FRAME void *map_for_growing(void)
{
	return MAP(2 * PAGE);
}

OWN_FRAME void grown(void *start)
{
	REQUIRE(mremap(start, 2 * PAGE, 8 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

OWN_FRAME void failed_to_grow(void)
{
	char *start = MAP(2 * PAGE);
	REQUIRE(mremap(start, PAGE, 4 * PAGE, 0) == MAP_FAILED && munmap(start + 1, PAGE) != 0);
}

OWN_FRAME void overlaid(int fd)
{
	char *start = MAP(4 * PAGE);
	REQUIRE(mmap(start + PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED);
}

OWN_FRAME void rounded(void)
{
	sink = MAP(100);
}

OWN_FRAME void of_a_file(int fd)
{
	REQUIRE(mremap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0), PAGE, 2 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

int main(void)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	grown(map_for_growing());
	failed_to_grow();
	overlaid(fd);
	rounded();
	of_a_file(fd);
	return 0;
}
