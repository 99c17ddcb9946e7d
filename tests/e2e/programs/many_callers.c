/* Usage: many_callers DEPTH... For each, takes paths of that many steps at random, all to the same call of malloc.
 * Many of the stacks have one length, and some differ only in the sizes of their frames. */
#include "sites.h"

enum { CALLS = 60000 };

static void descend(int depth, unsigned path);

#define STEP(name, bytes) \
	OWN_FRAME void name(int depth, unsigned path) \
	{ \
		volatile char room[bytes]; \
		room[0] = 1; \
		descend(depth - room[0], path / 4); \
	}

// clang-format off
STEP(left, 8)
STEP(right, 8)
STEP(stretched, 8 + path % 2 * 16)

OWN_FRAME void descend(int depth, unsigned path)
// clang-format on
{
	static void (*const steps[])(int, unsigned) = { left, right, stretched, stretched };
	if (depth)
		steps[path % 4](depth, path);
	else
		free(sink = malloc(40));
}

int main(int argc, char **argv)
{
	unsigned random = 1;
	for (int i = 0; i < (argc - 1) * CALLS; i++)
		descend(atoi(argv[1 + i / CALLS]), rand_r(&random));
	return 0;
}
