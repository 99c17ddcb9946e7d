/* Usage: many_stacks DEPTH. Keeps one block from each of 2^DEPTH distinct stacks. */
#include <stdlib.h>

static void *volatile sink;

__attribute__((noinline)) static void branch(int depth)
{
	if (depth == 0) {
		sink = malloc(16);
		return;
	}
	branch(depth - 1);
	branch(depth - 1);
	sink = NULL;
}

int main(int argc, char **argv)
{
	branch(argc == 2 ? atoi(argv[1]) : 0);
	return 0;
}
