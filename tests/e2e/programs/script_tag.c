// build: -g0
/* Leaks 4321 bytes from a function that the test renames with objcopy. */
#include <stdlib.h>

void *volatile kept;

__attribute__((noinline)) void to_be_renamed(void)
{
	kept = malloc(4321);
}

int main(void)
{
	to_be_renamed();
	return 0;
}
