/* Usage: hoard COUNT. Keeps that many small blocks. */
#include <stdlib.h>

static void *volatile sink;

int main(int argc, char **argv)
{
	for (long left = argc == 2 ? atol(argv[1]) : 0; left > 0; left--)
		sink = malloc(24);
	return 0;
}
