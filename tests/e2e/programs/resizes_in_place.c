/* Resizes blocks again and again, so that many samples have one address. Right answer: nothing leaked in passing,
 * 8000000 bytes in lasting. */
#include "sites.h"

OWN_FRAME void *passing(void *block, size_t bytes)
{
	return sink = realloc(block, bytes);
}

OWN_FRAME void lasting(void *block)
{
	sink = realloc(block, 400);
}

int main(void)
{
	for (int round = 0; round < 40000; round++) {
		void *block = NULL;
		for (size_t bytes = 1000; bytes > 400; bytes -= 20)
			block = passing(block, bytes);
		if (round % 2)
			lasting(block);
		else
			free(block);
	}
	return 0;
}
