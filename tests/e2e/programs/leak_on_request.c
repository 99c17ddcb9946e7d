/* For each byte of input: `a` leaks 1 MB, `b` leaks 1000 blocks of 100 bytes, and `f` frees the last block. */
#include <stdlib.h>
#include <unistd.h>

void *volatile kept;

static __attribute__((noinline)) void leak_large(void)
{
	kept = malloc(1000000);
}

static __attribute__((noinline)) void leak_many(void)
{
	for (int i = 0; i < 1000; i++)
		kept = malloc(100);
}

int main(void)
{
	for (char request; read(STDIN_FILENO, &request, 1) == 1;) {
		if (request == 'a')
			leak_large();
		else if (request == 'b')
			leak_many();
		else if (request == 'f')
			free(kept);
	}
	return 0;
}
